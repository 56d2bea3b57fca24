/* For --faults. Only x86 has these tracepoints, whose error code tells a write from a read. */
#include "bpf/capture.h"
#include "bpf/page-tables.h"

SINGLETON_PER_CPU(faults_unsampled, __u64);

static __always_inline int count_fault(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 *unsampled = SINGLETON_VALUE(faults_unsampled);
	struct raw_stack_reason record = {
		.header.kind = RAW_FAULT,
		.address = context[0],
		.error_code = context[2],
		.period = SETTING(fault_period),
	};

	/* Such a fault is not handled. A sampler's copy takes one where it runs off the stack. */
	if (task->pagefault_disabled || !unsampled || !is_recorded(task) ||
	    ++*unsampled < record.period)
		return 0;
	*unsampled = 0;
	record.page = page_at(task, record.address);
	send_captures(context, &page_output);
	send(context, &stack_output, &record.header, sizeof(record));
	return 0;
}

SEC("tp_btf/page_fault_user")
int on_user_fault(__u64 *context)
{
	return count_fault(context);
}

SEC("tp_btf/page_fault_kernel")
int on_kernel_fault(__u64 *context)
{
	/* At an address of the kernel's, it is none of the process's. */
	return (__s64)context[0] < 0 ? 0 : count_fault(context);
}
