/*
 * Reads x86's page tables. An entry holds a physical address, which the kernel sees at a fixed
 * distance, in its direct map. No helper tells that distance, but it is a multiple of 1 GiB, and
 * only the right one makes the tables translate their own address.
 */
#pragma once

#include "bpf/scope.h"

#define ENTRY_PRESENT 0x1
#define ENTRY_USER 0x4
#define ENTRY_HUGE 0x80
#define ENTRY_SPECIAL 0x200
/* Present, writable, accessed, dirty and not executable, as the direct map is. */
#define ENTRY_KERNEL_DATA 0x8000000000000063ULL
/* The higher bits can belong to memory encryption. */
#define ENTRY_FRAME 0x3ffffffff000ULL

#define PAGE_SHIFT 12
#define LEVEL_BITS 9
#define LEVELS_MAX 5
#define GIB_SHIFT 30
#define MEMORY_GIB_MAX 65536

struct paging {
	__u64 direct_map;
	__u32 levels; /* 0 if they are not known. */
	__u32 was_sought;
};

SINGLETON(paging, struct paging);

struct leaf_entry {
	__u64 entry;
	__u64 size; /* Of the memory that it stands for. */
};

static __always_inline struct leaf_entry find_leaf(__u64 table, __u64 address, __u64 direct_map,
						   __u32 levels)
{
	struct leaf_entry leaf = { 0 };

	for (__u32 level = LEVELS_MAX; level > 0; level--) {
		__u64 shift = PAGE_SHIFT + LEVEL_BITS * (level - 1), entry = 0;

		if (level > levels)
			continue;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		bpf_probe_read_kernel(&entry, sizeof(entry),
				      (__u64 *)table + (address >> shift) % (1 << LEVEL_BITS));
		leaf = (struct leaf_entry){ entry, 1ULL << shift };
		if (!(entry & ENTRY_PRESENT) || (entry & ENTRY_HUGE))
			break;
		table = direct_map + (entry & ENTRY_FRAME);
	}
	return leaf;
}

static long try_paging(__u64 step, __u64 *top_table)
{
	__u64 table = *top_table, direct_map = ((table >> GIB_SHIFT) - (__u32)step / 2)
					       << GIB_SHIFT;
	__u32 levels = LEVELS_MAX - 1 + step % 2;
	struct leaf_entry leaf = find_leaf(table, table, direct_map, levels);
	struct paging *found = SINGLETON_VALUE(paging);

	/* A wrong guess reads any data at all, and a small number must not pass for an entry. */
	if (!found || (leaf.entry & (ENTRY_KERNEL_DATA | ENTRY_USER)) != ENTRY_KERNEL_DATA ||
	    (leaf.entry & ENTRY_FRAME) + (table & (leaf.size - 1)) != table - direct_map)
		return 0;
	found->direct_map = direct_map;
	found->levels = levels;
	return 1;
}

static __always_inline enum raw_page page_at(struct task_struct *task, __u64 address)
{
	__u64 table = (__u64)BPF_CORE_READ(task, mm, pgd);
	struct paging *known = SINGLETON_VALUE(paging);

	if (!known || !table)
		return RAW_PAGE_UNKNOWN;
	if (!known->was_sought) {
		bpf_loop(2 * MEMORY_GIB_MAX, try_paging, &table, 0);
		known->was_sought = true;
	}

	struct leaf_entry leaf = find_leaf(table, address, known->direct_map, known->levels);
	if (!(leaf.entry & ENTRY_PRESENT))
		return leaf.entry ? RAW_PAGE_AWAY : RAW_PAGE_UNKNOWN;
	if (leaf.entry & ENTRY_SPECIAL)
		return RAW_PAGE_ZERO;
	/* Older kernels do not mark their huge page of zeros. */
	return leaf.size == 1 << PAGE_SHIFT ? RAW_PAGE_DATA : RAW_PAGE_UNKNOWN;
}
