/* A process's cgroup, from the kernel at its birth and at each move, or else from /proc. */
#pragma once

#include "track/processes.h"

int cgroup_take_record(struct tracked_process *process, const struct record_task *task);

/* It changes nothing if a record has told of a later move. */
int cgroup_take_snapshot(struct tracked_process *process, const struct proc_snapshot *snapshot);
