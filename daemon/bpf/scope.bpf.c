/* The programs that no hook runs. The broker calls them. */
#include "bpf/scope.h"

/* The kernel keeps the helpers that read its memory for programs under the GPL. */
char program_license[] SEC("license") = "Dual MIT/GPL";

struct hook_settings settings;
struct viewpoint viewpoint;

SEC("raw_tp")
int locate_self(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pid *pid = task->thread_pid;

	viewpoint.pid_level = pid->level;
	viewpoint.pid_namespace = id_at_level(pid, viewpoint.pid_level).ns;
	viewpoint.root_cgroups = BPF_CORE_READ(task, nsproxy, cgroup_ns, root_cset);
	return 0;
}

/* Takes a pid, and its bit. Only a program can change that without undoing a fork's change. */
SEC("raw_tp")
int enrol(struct bpf_raw_tracepoint_args *context)
{
	set_enrolled(context->args[0], context->args[1]);
	return 0;
}
