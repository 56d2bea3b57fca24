/*
 * The records that BPF writes as a thread releases the mmap write lock. They tell of removals and
 * moves, for which the kernel has no record of its own. Each also has the kernel's count of mapped
 * pages, against which the model is checked.
 */
#pragma once

#include "track/processes.h"

int lock_record_take(struct tracked_process *process, const struct record *record);
