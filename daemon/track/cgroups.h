/*
 * A process's cgroup, from the kernel at its birth and at each move, or else from /proc; and the
 * pod that this stands for. A pod's names can come late, and are then logged for the living.
 */
#pragma once

#include "track/processes.h"

/*
 * These return -EAGAIN while names may be about to come: before a birth or a move, before a
 * snapshot that arrived at that time, and before a process's end.
 */
int cgroup_await_record(const struct track_context *context, const struct record *record);
int cgroup_await_snapshot(const struct track_context *context, const struct proc_snapshot *snapshot,
			  uint64_t arrived_at);
int cgroup_await_exit(const struct tracked_process *process, const struct record *record);

int cgroup_take_exec(struct tracked_process *process);
int cgroup_take_record(struct tracked_process *process, const struct record_task *task);

/* It changes nothing if a record has told of a later move. */
int cgroup_take_snapshot(struct tracked_process *process, const struct proc_snapshot *snapshot);

int cgroups_tend(struct process_table *table);
