/*
 * A thread that is inside clone() while its events are opened has already given its child the
 * events that it had before. The call can take any time. But its FORK record is written at its
 * end, through the new events, and a thread is in one call at a time. So the first child after an
 * attach may lack events, unless the thread has been seen outside clone() in between.
 *
 * This holds the attached threads until they have been seen so, and those records have had their
 * turn.
 */
#pragma once

#include "attach/attach-state.h"

/* @probes have just been opened on the thread. Returns 0 or -ENOMEM. */
int cloning_watch(struct attach *attach, uint32_t pid, uint32_t tid, uint32_t probes);

/* Takes a FORK record of @tid. Returns the probes that its child may lack. */
uint32_t cloning_take_fork(struct attach *attach, uint32_t tid, uint64_t time);

void cloning_note_outside(struct attach *attach, uint32_t tid, uint64_t time);

/* Takes a record that clone() does not write. */
static inline void cloning_take_other(struct attach *attach, uint32_t tid, uint64_t time)
{
	if (attach->cloning.n > 0)
		cloning_note_outside(attach, tid, time);
}

/* Looks at the threads again, when that is due. The records have come as far as @reached. */
void cloning_tend(struct attach *attach, uint64_t reached);
