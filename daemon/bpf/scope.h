/* What the hooks share: their settings, and who is being recorded. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/maps.h"

/* mmapd's own namespaces, as the kernel's addresses. locate_self() fills this in. */
struct viewpoint {
	void *pid_namespace;
	__u64 pid_level;
	struct css_set *root_cgroups;
	__u64 root_directory;
};

SINGLETON(settings, struct hook_settings);
SINGLETON(viewpoint, struct viewpoint);

#define SETTING(field) SINGLETON_FIELD(settings, field)
#define VIEWPOINT(field) SINGLETON_FIELD(viewpoint, field)

/*
 * For SCOPE_LINEAGE: a bit for each pid. Every fork writes its child's, so a bit is right for as
 * long as its process lives, and needs no clearing at an exit.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PID_MAX_LIMIT / 64);
	__type(key, __u32);
	__type(value, __u64);
} enrolled SEC(".maps");

/* What one hook leaves for another, within one system call. */
struct call_notes {
	__u64 window, window_size; /* Where mremap has found room. */
	__u64 pages_at_copy;	   /* What fork had to copy. */
	__u64 mark;		   /* See spares.h. */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call_notes);
} call_notes SEC(".maps");

static __always_inline struct call_notes *notes_of(struct task_struct *task, bool create)
{
	return bpf_task_storage_get(&call_notes, task, NULL,
				    create ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
}

/* Older verifiers allow the sum only on a @pid from BPF_CORE_READ(), which is a mere number. */
static __always_inline struct upid id_at_level(struct pid *pid, __u64 level)
{
	struct upid id = { 0 };

	bpf_probe_read_kernel(&id, sizeof(id),
			      (char *)pid + bpf_core_field_offset(pid->numbers) +
				      level * sizeof(id));
	return id;
}

/* The tid that mmapd knows @task by; 0 if it is outside the PID namespace. */
static __always_inline __u32 visible_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const struct viewpoint *self = SINGLETON_VALUE(viewpoint);

	if (!self || BPF_CORE_READ(pid, level) < self->pid_level)
		return 0;

	struct upid id = id_at_level(pid, self->pid_level);
	return id.ns == self->pid_namespace ? id.nr : 0;
}

static __always_inline __u32 process_id(struct task_struct *task)
{
	struct task_struct *leader = task->group_leader;

	return VIEWPOINT(pid_level) ? visible_id(leader) : task->tgid;
}

static __always_inline bool is_enrolled(__u32 pid)
{
	__u32 index = pid / 64;
	__u64 *word = bpf_map_lookup_elem(&enrolled, &index);

	return word && (*word >> pid % 64 & 1);
}

static __always_inline void set_enrolled(__u32 pid, bool value)
{
	__u32 index = pid / 64;
	__u64 *word = bpf_map_lookup_elem(&enrolled, &index), bit = 1ULL << pid % 64;

	if (word && value)
		__sync_fetch_and_or(word, bit);
	else if (word && (*word & bit))
		__sync_fetch_and_and(word, ~bit);
}

#define CGROUP_DEPTH_MAX 128

static __always_inline bool is_in_recorded_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = task->cgroups->dfl_cgrp;
	__u64 recorded = SETTING(cgroup_id);

	for (int depth = 0; cgroup && depth < CGROUP_DEPTH_MAX; depth++) {
		if (cgroup->kn->id == recorded)
			return true;
		cgroup = cgroup->self.parent->cgroup; /* Above the root, this reads as NULL. */
	}
	return false;
}

static __always_inline bool is_recorded(struct task_struct *task)
{
	__u32 pid = process_id(task);
	__u64 scope = SETTING(scope);

	if (!pid)
		return false;
	if (scope == SCOPE_LINEAGE)
		return is_enrolled(pid);
	return scope == SCOPE_ALL || is_in_recorded_cgroup(task);
}
