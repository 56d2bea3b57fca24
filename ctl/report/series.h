/* Memory over time. A slice shows the moment within it at which most was mapped. */
#pragma once

#include "model/model.h"
#include "report/report.h"

/* All but @report starts zeroed. Functions return 0 or -ENOMEM. */
struct series {
	struct report *report;
	struct series_track *tracks; /* One for each of its subjects. */
};

void series_done(struct series *series);

/*
 * Brings a process's share in its subject and in the whole up to date. *@counted, which starts
 * zeroed, is that share; its slice is the time of the change. @process is NULL once it has gone.
 */
int series_update(struct series *series, struct report_point *counted,
		  const struct process *process);

int series_finish(struct series *series);
