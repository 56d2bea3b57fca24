/* MMAP2 records: a line of /proc/PID/maps that an mmap, mprotect, brk or fault has just made. */
#pragma once

#include "track/processes.h"

/* Can return -EAGAIN. */
int map_record_take(struct tracked_process *process, struct record *record);
