/* The records that carry a stack: CPU samples, page faults, and calls that are about to map. */
#pragma once

#include "track/processes.h"

/* Can return -EAGAIN. */
int sample_take(struct tracked_process *process, const struct record *record);
