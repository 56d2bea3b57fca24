/* Fills a report from a log, in memory that does not grow with the log's length. */
#pragma once

#include "report/subjects.h"
#include "symbols/symbolizer.h"

struct gather_source {
	const char *dir;
	const struct subjects *subjects;
	struct symbolizer *symbolizer;
};

/* Reads all of @replay, whose window is the report's: memory, mappings, samples, stale files. */
int gather_window(struct report *report, const struct gather_source *source, struct replay *replay,
		  struct mmapd_error *err);

/* Reads the samples of another window. -ENOMSG if none were recorded there. */
int gather_baseline(struct report *report, const struct gather_source *source,
		    const struct selection *selection, struct mmapd_error *err);
