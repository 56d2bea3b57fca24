/*
 * Fills a report from a log, in memory that does not grow with the log's length.
 *
 * After a prescan has chosen the entities, one reading feeds the memory series and trends, the
 * holdings, the mapping history, the CPU samples, the deaths and the stale files. Each of those
 * bounds itself by merging, and the report notes what was merged. An address space that two
 * processes share, as after vfork, counts once.
 */
#pragma once

#include "report/source.h"

/* Reads all of @replay, whose window is the report's. */
int gather_window(struct report *report, const struct gather_source *source, struct replay *replay,
		  struct mmapd_error *err);
