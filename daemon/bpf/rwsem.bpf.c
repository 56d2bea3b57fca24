/* These stand in for the release of the mmap lock where its tracepoint is slow; see programs.c. */
#include "bpf/changes.h"

static __always_inline bool is_own_mmap_lock(struct task_struct *task, __u64 semaphore)
{
	return semaphore == (__u64)&task->mm->mmap_lock;
}

SEC("fentry/up_write")
int on_up_write(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_own_mmap_lock(task, context[0]))
		return 0;
	return report(context, task, WRITE_UNLOCK, DRAFT_UP_WRITE);
}

SEC("fentry/downgrade_write")
int on_downgrade(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_own_mmap_lock(task, context[0]))
		return 0;
	return report(context, task, DOWNGRADE, DRAFT_DOWNGRADE);
}
