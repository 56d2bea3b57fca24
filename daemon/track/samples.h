/* The records that carry a stack: CPU samples, page faults, and calls that are about to map. */
#pragma once

#include "track/processes.h"

/* These keep what they are given for the next sample of @tid. */
int sample_take_access(struct tracked_process *process, uint32_t tid,
		       const struct raw_access *access);
int sample_take_page(struct tracked_process *process, uint32_t tid,
		     const struct raw_stack_page *page);

/* Can return -EAGAIN. */
int sample_take(struct tracked_process *process, const struct record *record);
