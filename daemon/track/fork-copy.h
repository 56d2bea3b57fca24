/*
 * What a child inherits. fork copies the address space well before the child has a pid, and the
 * parent's other threads can change it in between. So the model is kept as it was at the copy, and
 * at the birth, the child gets the events that make up the difference, in the same instant.
 */
#pragma once

#include "track/processes.h"

/* For RAW_FORK_COPY, once the parent's size has been checked. */
int fork_copy_keep(struct tracked_process *parent, uint32_t tid);

/* For RAW_FORK_HOLES. */
int fork_copy_take_holes(struct tracked_process *parent, uint32_t tid,
			 const struct raw_change *holes);

/* @child has just been given the parent's space as it is now. @total_pages is 0 if unknown. */
int fork_copy_inherit(struct tracked_process *child, const struct tracked_process *parent,
		      const struct fork_copy *copy, uint64_t total_pages);
