/* The tracepoints of the mmap lock, and the one that tells where mremap has found room. */
#include "bpf/capture.h"
#include "bpf/changes.h"
#include "bpf/spares.h"

static __always_inline bool is_write_lock(const __u64 *context)
{
	if (!lock_tracepoints_pass_a_path()) {
		bool write = context[1];

		END_OF_BRANCH();
		return write;
	}
	return context[2];
}

static __always_inline void take_release(__u64 *context, bool is_spare)
{
	struct task_struct *task = bpf_get_current_task_btf();

	/* Exit, exec, fork and /proc also lock address spaces that are not the task's. */
	if ((__u64)task->mm != context[0])
		return;
	report(context, task, is_write_lock(context) ? WRITE_UNLOCK : READ_UNLOCK,
	       is_spare ? DRAFT_SPARE_RELEASE : DRAFT_RELEASE);
}

SPARED_PROGRAMS("mmap_lock_released", release, SPARED_RELEASE)

/* To align to a huge page, the kernel asks for more room and picks an address within it. */
static __always_inline void take_room_found(__u64 *context, bool is_spare)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct vm_unmapped_area_info *search = (void *)context[1];
	__u64 address = context[0], arguments[SYSCALL_ARGUMENTS] = { 0 };

	if (current_syscall(task, arguments) != SYSCALL_MREMAP || -address <= ERRNO_MAX ||
	    !is_recorded(task))
		return;

	struct call_notes *notes = notes_of(task, true);
	if (notes) {
		notes->window = address;
		notes->window_size = search->length;
	}
}

SPARED_PROGRAMS("vm_unmapped_area", room_found, SPARED_ROOM_FOUND)

/* For --map-stacks. The stack is copied before the lock is taken, and so precedes the MMAP2. */
SEC("tp_btf/mmap_lock_start_locking")
int on_locking(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 arguments[SYSCALL_ARGUMENTS] = { 0 };

	if (!is_write_lock(context) || (__u64)task->mm != context[0])
		return 0;

	enum syscall call = current_syscall(task, arguments);
	bool may_open = call == SYSCALL_MPROTECT && (arguments[2] & PROT_WRITE);
	bool may_map =
		call == SYSCALL_MREMAP || call == SYSCALL_SHMAT ||
		(call == SYSCALL_BRK && arguments[0] > task->mm->brk) ||
		((call == SYSCALL_MMAP || may_open) && arguments[1] >= SETTING(call_stack_size));
	struct raw_header record = { .kind = RAW_CALL_STACK };

	if (may_map && is_recorded(task)) {
		send_captures(context, &page_output);
		send(context, &stack_output, &record, sizeof(record));
	}
	return 0;
}
