/*
 * mremap has no MMAP2, and its result is not known under the lock. Its record shows what is now at
 * the source and where the pages could have gone, and this works out what happened. That holds for
 * a failure too, which can leave the destination cleared, or only some VMAs moved.
 */
#pragma once

#include "track/processes.h"

int mremap_take(struct tracked_process *process, const struct record *record);
