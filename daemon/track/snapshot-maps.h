/*
 * Fills the dirty ranges of an address space from a reading of /proc/PID/maps, as differences from
 * the model. It copies only those that have held still since the reading began, so a torn one does
 * no harm. If none is left, a snapshot event makes the space certain again.
 */
#pragma once

#include "attach/attach.h"
#include "track/processes.h"

/* Returns whether anything differed. */
int snapshot_maps_apply(struct attach *attach, struct tracked_process *process,
			const struct proc_snapshot *snapshot);
