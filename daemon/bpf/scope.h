/* What all the programs share: their settings, their way out, and who is being recorded. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/records.h"

extern struct hook_settings settings;
extern struct viewpoint viewpoint;

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} change_output SEC(".maps") __weak, stack_output SEC(".maps") __weak;

/*
 * For SCOPE_LINEAGE: a bit for each pid. Every fork writes its child's, so a bit is right for as
 * long as its process lives, and needs no clearing at an exit.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PID_MAX_LIMIT / 64);
	__type(key, __u32);
	__type(value, __u64);
} enrolled SEC(".maps") __weak;

/* What one hook leaves for another, within one system call. */
struct call_notes {
	__u64 window, window_size; /* Where mremap has found room. */
	__u64 pages_at_copy;	   /* What fork had to copy. */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call_notes);
} call_notes SEC(".maps") __weak;

static __always_inline struct call_notes *notes_of(struct task_struct *task, bool create)
{
	return bpf_task_storage_get(&call_notes, task, NULL,
				    create ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
}

/* @size counts from the start of the header. Returns a negative errno if the ring is full. */
static __always_inline long send(void *context, void *output, struct raw_header *record, __u64 size)
{
	return bpf_perf_event_output(context, output, BPF_F_CURRENT_CPU, &record->kind,
				     size - sizeof(record->size));
}

static __always_inline struct upid id_at_level(struct pid *pid, __u64 level)
{
	struct upid id = { 0 };

	bpf_probe_read_kernel(&id, sizeof(id),
			      (char *)pid + bpf_core_field_offset(pid->numbers) +
				      level * sizeof(id));
	return id;
}

/* The number that mmapd knows @pid by; 0 if it is outside the PID namespace. */
static __always_inline __u32 visible_id(struct pid *pid)
{
	if (BPF_CORE_READ(pid, level) < viewpoint.pid_level)
		return 0;

	struct upid id = id_at_level(pid, viewpoint.pid_level);
	return id.ns == viewpoint.pid_namespace ? id.nr : 0;
}

static __always_inline __u32 process_id(struct task_struct *task)
{
	return viewpoint.pid_level ? visible_id(task->group_leader->thread_pid) : task->tgid;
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

	for (int depth = 0; cgroup && depth < CGROUP_DEPTH_MAX; depth++) {
		if (cgroup->kn->id == settings.cgroup_id)
			return true;
		cgroup = cgroup->self.parent->cgroup; /* Above the root, this reads as NULL. */
	}
	return false;
}

static __always_inline bool is_recorded(struct task_struct *task)
{
	__u32 pid = process_id(task);

	if (!pid)
		return false;
	if (settings.scope == SCOPE_LINEAGE)
		return is_enrolled(pid);
	return settings.scope == SCOPE_ALL || is_in_recorded_cgroup(task);
}
