/* A process's resident memory and its limits, from readings of /proc. */
#pragma once

#include "track/processes.h"

/* Whether its next reading is to take in the limits, which cost more to read and seldom change. */
bool usage_wants_limits(const struct tracked_process *process);

int usage_take_snapshot(struct tracked_process *process, const struct proc_snapshot *snapshot);
