/* The programs that no hook runs. The broker calls them. */
#include "bpf/scope.h"

/* The kernel keeps the helpers that read its memory for programs under the GPL. */
char program_license[] SEC("license") = "Dual MIT/GPL";

/* Returns whether the lock's tracepoints are of the older, slow kind. */
SEC("raw_tp/unattached")
int locate_self(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct viewpoint *self = SINGLETON_VALUE(viewpoint);

	if (self) {
		self->pid_level = BPF_CORE_READ(pid, level);
		self->pid_namespace = id_at_level(pid, self->pid_level).ns;
		self->root_cgroups = BPF_CORE_READ(task, nsproxy, cgroup_ns, root_cset);
		self->root_directory = (__u64)task->fs->root.dentry;
	}
	return lock_tracepoints_pass_a_path();
}

/* Takes a pid, and its bit. Only a program can change that without undoing a fork's change. */
SEC("raw_tp/unattached")
int enrol(struct bpf_raw_tracepoint_args *context)
{
	set_enrolled(context->args[0], context->args[1]);
	return 0;
}
