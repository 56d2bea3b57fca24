/*
 * Reports each change to an address space just before its write lock is released. So a record's
 * time orders it among the MMAP2 records, which the kernel writes under the same lock.
 *
 * A munmap, brk or mremap that removes pages downgrades the lock, and releases it as a reader.
 */
#pragma once

#include "bpf/requests.h"
#include "bpf/spans.h"

enum lock_moment {
	WRITE_UNLOCK,
	READ_UNLOCK,
	DOWNGRADE,
};

/* Only these downgrade. Any other read lock in a call is for populating pages. */
static __always_inline bool may_downgrade(enum syscall call, const __u64 *arguments)
{
	return call == SYSCALL_MUNMAP || call == SYSCALL_BRK ||
	       (call == SYSCALL_MREMAP && arguments[MREMAP_NEW_SIZE] < arguments[MREMAP_OLD_SIZE] &&
		!(arguments[MREMAP_FLAGS] & (MREMAP_FIXED | MREMAP_DONTUNMAP)));
}

static __always_inline enum raw_kind kind_of(struct task_struct *task, enum syscall call,
					     const __u64 *arguments)
{
	switch (call) {
	case SYSCALL_MMAP:
		return arguments[3] & MAP_FIXED ? RAW_MAP_FIXED : RAW_OTHER;
	case SYSCALL_MUNMAP:
		return RAW_MUNMAP;
	case SYSCALL_MREMAP:
		return RAW_MREMAP;
	case SYSCALL_BRK:
		return RAW_BRK;
	case SYSCALL_SHMDT:
		return RAW_SHMDT;
	case SYSCALL_IO_DESTROY:
		return RAW_IO_DESTROY;
	case SYSCALL_FORK:
		return RAW_FORK_COPY;
	default:
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign) */
		return BPF_CORE_READ_BITFIELD(task, in_execve) ? RAW_EXEC : RAW_OTHER;
	}
}

/* Its result is not known yet, so this reads what is now at the source and the destination. */
static __always_inline void describe_mremap(struct draft *draft, struct task_struct *task)
{
	__u64 *arguments = draft->record.arguments, mask = SETTING(page_size) - 1;
	__u64 from = arguments[MREMAP_FROM], old_size = (arguments[MREMAP_OLD_SIZE] + mask) & ~mask;
	__u64 new_size = arguments[MREMAP_NEW_SIZE];
	struct call_notes *notes = notes_of(task, false);

	arguments[MREMAP_WINDOW_SIZE] =
		arguments[MREMAP_FLAGS] & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? new_size : 0;
	if (notes && notes->window_size) {
		arguments[MREMAP_WINDOW] = notes->window;
		arguments[MREMAP_WINDOW_SIZE] = notes->window_size;
		notes->window_size = 0;
	}
	draft->ranges[0] = range_of(from, old_size, ALL_SPANS);
	draft->ranges[1] =
		range_of(from + old_size, new_size > old_size ? new_size - old_size : 0, 1);
	draft->ranges[2] =
		range_of(arguments[MREMAP_WINDOW], arguments[MREMAP_WINDOW_SIZE], ALL_SPANS);
}

static __always_inline int report(void *context, struct task_struct *task, enum lock_moment moment,
				  enum draft_owner owner)
{
	__u64 arguments[SYSCALL_ARGUMENTS] = { 0 };
	enum syscall call = current_syscall(task, arguments);
	struct mm_struct *mm = task->mm;

	if (moment != WRITE_UNLOCK && !may_downgrade(call, arguments))
		return 0;
	if (moment == WRITE_UNLOCK)
		report_request(context, task, call, arguments);
	/* An mmap that asks for no address only fills a hole, and MMAP2 says it all. */
	if (call == SYSCALL_MMAP && !arguments[0] && !(arguments[3] & MAP_FIXED))
		return 0;
	if ((task->flags & PF_KTHREAD) || !is_recorded(task))
		return 0;

	enum raw_kind kind = kind_of(task, call, arguments);
	struct draft *draft = draft_begin(owner, kind, mm);
	if (!draft)
		return 0;

	struct raw_change *record = &draft->record;
	if (moment == DOWNGRADE)
		record->header.flags = RAW_TOTAL_IS_EARLIER;
	if ((__u64)task->fs->root.dentry != VIEWPOINT(root_directory))
		record->header.flags |= RAW_IN_OTHER_ROOT;
	if (kind == RAW_FORK_COPY) {
		struct call_notes *notes = notes_of(task, true);

		if (notes)
			notes->pages_at_copy = record->total_pages;
	}
	if (kind == RAW_OTHER || kind == RAW_EXEC || kind == RAW_FORK_COPY) {
		record->arguments[0] = task->signal->maxrss;
		draft_send(context, draft, kind == RAW_EXEC);
		return 0;
	}

	/* The registers that a call does not use can hold anything of the process's. */
	bool has_size = kind == RAW_MUNMAP || kind == RAW_MAP_FIXED || kind == RAW_MREMAP;
	bool has_target = kind == RAW_MREMAP && (arguments[3] & (MREMAP_FIXED | MREMAP_DONTUNMAP));
	record->arguments[0] = kind == RAW_BRK ? mm->brk : arguments[0];
	record->arguments[1] = has_size ? arguments[1] : 0;
	record->arguments[2] = kind == RAW_MREMAP ? arguments[2] : 0;
	record->arguments[3] = kind == RAW_MREMAP ? arguments[3] : 0;
	record->arguments[4] = has_target ? arguments[4] : 0;
	record->arguments[5] = 0;

	/* A munmap that kept the lock has failed, has hit nothing, or lay beside a stack. */
	bool tells_by_spans =
		kind == RAW_MAP_FIXED || (kind == RAW_MUNMAP && moment == WRITE_UNLOCK);
	if (kind == RAW_MREMAP)
		describe_mremap(draft, task);
	else if (tells_by_spans)
		draft->ranges[0] = range_of(arguments[0], arguments[1], ALL_SPANS);
	else if (kind == RAW_IO_DESTROY || (kind == RAW_BRK && arguments[0]))
		draft->ranges[0] =
			range_of(record->arguments[0] + SETTING(page_size) - 1, TO_THE_END, 1);

	if (draft->ranges[0].end || draft->ranges[1].end || draft->ranges[2].end)
		walk(context, draft);
	if (tells_by_spans && !record->header.n_spans)
		record->header.kind = RAW_OTHER;
	draft_send(context, draft, kind == RAW_MREMAP ? RAW_ARGUMENTS_MAX : 2);
	return 0;
}
