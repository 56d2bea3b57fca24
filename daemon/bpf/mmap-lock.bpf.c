/*
 * Reports each change to an address space just before its write lock is released. So a record's
 * time orders it among the MMAP2 records, which the kernel writes under the same lock.
 *
 * A munmap, brk or mremap that removes pages downgrades the lock, and releases it as a reader.
 */
#include "bpf/spans.h"
#include "bpf/syscall.h"

enum moment {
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
		return BPF_CORE_READ_BITFIELD(task, in_execve) ? RAW_EXEC : RAW_OTHER;
	}
}

/* Its result is not known yet, so this reads what is now at the source and the destination. */
static __always_inline void describe_mremap(void *context, struct draft *draft,
					    struct task_struct *task)
{
	__u64 *arguments = draft->record.arguments, mask = settings.page_size - 1;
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
	walk(context, draft, from, old_size, ALL_SPANS);
	if (new_size > old_size)
		walk(context, draft, from + old_size, new_size - old_size, 1);
	walk(context, draft, arguments[MREMAP_WINDOW], arguments[MREMAP_WINDOW_SIZE], ALL_SPANS);
}

static __always_inline int report(void *context, struct task_struct *task, enum moment moment,
				  enum draft_owner owner)
{
	__u64 arguments[SYSCALL_ARGUMENTS] = { 0 };
	enum syscall call = current_syscall(task, arguments);
	struct mm_struct *mm = task->mm;

	if (moment != WRITE_UNLOCK && !may_downgrade(call, arguments))
		return 0;
	/* An mmap that asks for no address only fills a hole, and MMAP2 says all there is to say.
	 */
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
	if (kind == RAW_FORK_COPY) {
		struct call_notes *notes = notes_of(task, true);

		if (notes)
			notes->pages_at_copy = record->total_pages;
	}
	if (kind == RAW_OTHER || kind == RAW_EXEC || kind == RAW_FORK_COPY) {
		draft_send(context, draft, 0);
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

	if (kind == RAW_MREMAP) {
		describe_mremap(context, draft, task);
	} else if (kind == RAW_MAP_FIXED || (kind == RAW_MUNMAP && moment == WRITE_UNLOCK)) {
		/* A munmap that kept the lock has failed, has hit nothing, or lay beside a stack.
		 */
		walk(context, draft, arguments[0], arguments[1], ALL_SPANS);
		if (!record->header.n_spans)
			record->header.kind = RAW_OTHER;
	} else if (kind == RAW_IO_DESTROY || (kind == RAW_BRK && arguments[0])) {
		walk(context, draft, record->arguments[0] + settings.page_size - 1, TO_THE_END, 1);
	}
	draft_send(context, draft, kind == RAW_MREMAP ? RAW_ARGUMENTS_MAX : 2);
	return 0;
}

static __always_inline bool is_write_lock(const __u64 *context)
{
	if (bpf_core_field_exists(struct trace_event_raw_mmap_lock, memcg_id)) {
		bool write = context[1];

		END_OF_BRANCH();
		return write;
	}
	return context[2];
}

SEC("tp_btf/mmap_lock_released")
int on_release(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	/* Exit, exec, fork and /proc also lock address spaces that are not the task's. */
	if ((__u64)task->mm != context[0])
		return 0;
	return report(context, task, is_write_lock(context) ? WRITE_UNLOCK : READ_UNLOCK,
		      DRAFT_RELEASE);
}

/* The next two stand in for the tracepoint where that is dear; see programs.c. */

static __always_inline bool is_own_mmap_lock(struct task_struct *task, __u64 semaphore)
{
	return semaphore == (__u64)&task->mm->mmap_lock;
}

SEC("?fentry/up_write")
int on_up_write(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_own_mmap_lock(task, context[0]))
		return 0;
	return report(context, task, WRITE_UNLOCK, DRAFT_UP_WRITE);
}

SEC("?fentry/downgrade_write")
int on_downgrade(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_own_mmap_lock(task, context[0]))
		return 0;
	return report(context, task, DOWNGRADE, DRAFT_DOWNGRADE);
}

/* To align to a huge page, the kernel asks for more room and picks an address within it. */
SEC("tp_btf/vm_unmapped_area")
int on_room_found(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	const struct vm_unmapped_area_info *search = (void *)context[1];
	__u64 address = context[0], arguments[SYSCALL_ARGUMENTS] = { 0 };

	if (current_syscall(task, arguments) != SYSCALL_MREMAP || -address <= ERRNO_MAX ||
	    !is_recorded(task))
		return 0;

	struct call_notes *notes = notes_of(task, true);
	if (notes) {
		notes->window = address;
		notes->window_size = search->length;
	}
	return 0;
}

/* For --map-stacks. The stack is copied before the lock is taken, and so precedes the MMAP2. */
SEC("tp_btf/mmap_lock_start_locking")
int on_locking(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 arguments[SYSCALL_ARGUMENTS] = { 0 };

	if (!is_write_lock(context) || (__u64)task->mm != context[0])
		return 0;

	enum syscall call = current_syscall(task, arguments);
	bool may_map = call == SYSCALL_MREMAP || call == SYSCALL_SHMAT ||
		       (call == SYSCALL_BRK && arguments[0] > task->mm->brk) ||
		       (call == SYSCALL_MMAP && arguments[1] >= settings.call_stack_size);
	struct raw_header record = { .kind = RAW_CALL_STACK };

	if (may_map && is_recorded(task))
		send(context, &stack_output, &record, sizeof(record));
	return 0;
}
