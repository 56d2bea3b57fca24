/* Reads ranges of an address space as spans. */
#pragma once

#include "bpf/maple.h"
#include "bpf/scope.h"

#define WALK_RANGES_MAX 3

/* Enough for a million VMAs. */
#define WALK_STEPS_MAX (1 << 23)

/* A record being put together, and the walk that fills it. Too large for a program's stack. */
struct draft {
	__u64 root;
	struct maple_slot slot;
	struct walk_range {
		__u64 at, end, spans_wanted;
	} ranges[WALK_RANGES_MAX]; /* The first is being read. */
	bool only_holes;
	struct raw_change record;
};

/* One for each program, since one can interrupt another, but never itself. */
enum draft_owner {
	DRAFT_RELEASE,
	DRAFT_SPARE_RELEASE,
	DRAFT_UP_WRITE,
	DRAFT_DOWNGRADE,
	DRAFT_BIRTH,
	DRAFT_SPARE_BIRTH,
	DRAFT_OWNER_COUNT,
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, DRAFT_OWNER_COUNT);
	__type(key, __u32);
	__type(value, struct draft);
} drafts SEC(".maps");

static __always_inline struct draft *draft_begin(__u32 owner, enum raw_kind kind,
						 struct mm_struct *mm)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &owner);

	if (draft) {
		draft->root = (__u64)mm->mm_mt.ma_root;
		draft->only_holes = false;
		draft->record.header = (struct raw_header){ .kind = kind };
		draft->record.total_pages = mm->total_vm;
	}
	return draft;
}

/* Without spans, it ends after @n_arguments. */
static __always_inline void draft_send(void *context, struct draft *draft, __u64 n_arguments)
{
	__u64 n_spans = draft->record.header.n_spans;

	barrier_var(n_spans); /* Or the bound would be checked on a copy, unseen by the verifier. */
	if (n_spans > RAW_SPANS_MAX)
		return;
	send(context, &change_output, &draft->record.header,
	     n_spans ? offsetof(struct raw_change, spans) + n_spans * sizeof(struct raw_span)
		     : offsetof(struct raw_change, arguments) + n_arguments * sizeof(__u64));
}

static __always_inline void describe_vma(struct raw_span *span, struct vm_area_struct *vma)
{
	__u64 flags = BPF_CORE_READ(vma, vm_flags);
	struct file *file = BPF_CORE_READ(vma, vm_file);

	span->flags = SPAN_MAPPED | (flags & VM_ACCESS_FLAGS) | (flags & VM_MAYSHARE ? 8 : 0);
	if (!file)
		return;
	span->inode = BPF_CORE_READ(file, f_inode, i_ino);
	span->offset = BPF_CORE_READ(vma, vm_pgoff) * SETTING(page_size) + span->start -
		       BPF_CORE_READ(vma, vm_start);
}

struct walker {
	struct draft *draft;
	void *context;
};

/* Goes down one level. At a leaf it notes the span, and starts again from the root. */
static long walk_step(__u64 step, struct walker *walker)
{
	struct draft *draft = walker->draft;
	struct walk_range *range = &draft->ranges[0];

	if (range->at >= range->end) {
		range[0] = range[1];
		range[1] = range[2];
		range[2].end = 0;
		return !range[0].end && !range[1].end;
	}

	long r = maple_descend(&draft->slot, range->at);
	if (r <= 0)
		return r < 0;

	__u64 slot = draft->slot.content, max = draft->slot.max;
	__u64 start = range->at, end = max < range->end ? max + 1 : range->end;
	if (!slot || !draft->only_holes) {
		if (draft->only_holes && draft->record.header.n_spans == RAW_SPANS_MAX) {
			draft_send(walker->context, draft, 0);
			draft->record.header.n_spans = 0;
		}
		__u64 n = draft->record.header.n_spans;
		barrier_var(n);
		if (n >= RAW_SPANS_MAX)
			return 1;

		struct raw_span *span = &draft->record.spans[n];
		*span = (struct raw_span){ start, end };
		if (slot)
			describe_vma(span, (void *)slot);
		draft->record.header.n_spans = n + 1;
	}
	range->at = --range->spans_wanted ? end : range->end;
	draft->slot = maple_root(draft->root);
	return 0;
}

#define ALL_SPANS (~0ULL)
#define TO_THE_END (~0ULL)

/* The first @spans_wanted spans of the pages that so many bytes touch. */
static __always_inline struct walk_range range_of(__u64 start, __u64 size, __u64 spans_wanted)
{
	__u64 mask = SETTING(page_size) - 1, end = start + size + mask;

	if (end < start || size + mask < size)
		end = TO_THE_END;
	return (struct walk_range){ start & ~mask, end & ~mask, spans_wanted };
}

/* Adds the spans of the draft's ranges. The verifier checks each call anew, which is slow. */
static __always_inline void walk(void *context, struct draft *draft)
{
	struct walker walker = { draft, context };

	draft->slot = maple_root(draft->root);
	bpf_loop(WALK_STEPS_MAX, walk_step, &walker, 0);
	if (draft->ranges[0].end)
		draft->record.header.flags |= RAW_SPANS_CUT;
	draft->ranges[0].end = draft->ranges[1].end = draft->ranges[2].end = 0;
}
