/*
 * Memory over time, for each entity and for the whole. A slice shows the moment within it at which
 * most was mapped, and that at which most was resident, so that a short peak is not lost.
 *
 * An entity's level is the sum of what its processes last reported. A point is written only for a
 * slice in which something changed, and holds until the next.
 */
#pragma once

#include "model/model.h"
#include "report/report.h"

/* All but @report starts zeroed. Functions return 0 or -ENOMEM. */
struct series {
	struct report *report;
	struct series_track *tracks; /* One for each of its entities. */
};

void series_done(struct series *series);

/*
 * Brings a process's share in its entity and in the whole up to date. *@counted, which starts
 * zeroed, is that share; its slice is the time of the change. @process is NULL once it has gone.
 */
int series_update(struct series *series, struct report_point *counted,
		  const struct process *process);

/* The same, but faster, where only its mappings have changed. */
int series_update_mappings(struct series *series, struct report_point *counted,
			   const struct process *process);

int series_finish(struct series *series);
