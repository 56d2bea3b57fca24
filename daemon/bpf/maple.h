/*
 * The kernel's maple tree of VMAs, which no helper reads under the write lock or in an interrupt.
 * The layout of a node is the same from Linux 6.1 to 7.3, and the self-test refuses a kernel on
 * which it is not.
 */
#pragma once

#include "bpf/kernel.h"

/* A pointer to a node carries its type. The node has its parent, its pivots, and then its slots. */
#define NODE_ADDRESS(node) ((node) & ~255ULL)
#define NODE_TYPE(node) ((node) >> 3 & 15)
#define NODE_LEAF 1
#define NODE_WITH_GAPS 3
#define PIVOTS_MAX 15
#define PIVOTS_WITH_GAPS 9

/* A node or, below a leaf, a VMA or 0 for a hole; and the first and last address that it covers. */
struct maple_slot {
	__u64 content, min, max;
};

static __always_inline struct maple_slot maple_root(__u64 root)
{
	return (struct maple_slot){ root, 0, ~0ULL };
}

/* Goes down one level towards @address. Returns 1 if that was the last, 0, or a negative errno. */
static __always_inline long maple_descend(struct maple_slot *slot, __u64 address)
{
	__u64 pivots[PIVOTS_MAX], type = NODE_TYPE(slot->content);
	__u64 *node = (__u64 *)NODE_ADDRESS(slot->content); /* NOLINT(*-no-int-to-ptr) */
	__u64 n_pivots = type == NODE_WITH_GAPS ? PIVOTS_WITH_GAPS : PIVOTS_MAX, i;

	long r = bpf_probe_read_kernel(pivots, sizeof(pivots), node + 1);
	if (r < 0)
		return r;
	for (i = 0; i < PIVOTS_MAX && i < n_pivots && (i == 0 || pivots[i]); i++) {
		if (pivots[i] >= address) {
			slot->max = pivots[i];
			break;
		}
		slot->min = pivots[i] + 1;
	}
	bpf_probe_read_kernel(&slot->content, sizeof(slot->content), node + 1 + n_pivots + i);
	return type == NODE_LEAF;
}
