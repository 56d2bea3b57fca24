/*
 * Where in a log the ends of a window lie, judged by its epochs alone. A log is in the order of its
 * boots and their monotonic clocks. The wall clock can jump either way, so a wall time may lie in
 * it twice, where the first counts, or not at all.
 */
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "replay/selection.h"
#include "time/instant.h"

/* One end of a window. */
struct edge {
	struct log_time time; /* No wall time: an open end. No monotonic time: not exact. */
	size_t epoch;
	struct log_position position; /* Of that epoch. */
	/* Just after it, if the log has it. Later times are past it, whatever the clock shows. */
	struct log_time passed;
	bool repeated;
};

/* It starts zeroed. */
struct timeline {
	ARRAY(struct log_epoch) epochs; /* Never empty, once loaded. */
	struct log_time start, end;
	struct edge since, until;
	/* The wall time up to which the window reaches past a log that did not end cleanly; or 0.
	 */
	uint64_t unrecorded_until;
};

/* Waits a moment for a window just beyond a log that is being written. -ERANGE if outside. */
int timeline_load(struct timeline *timeline, struct log_reader *reader,
		  const struct selection *selection, struct mmapd_error *err);
void timeline_done(struct timeline *timeline);

/* Below 0 if @time, in or near the epoch at @position, is before @edge; above 0 if after it. */
int edge_compare(const struct edge *edge, const struct log_time *time,
		 struct log_position position);

/* The instant of an edge that lies between two items of the log. */
struct log_time edge_instant(const struct edge *edge, const struct log_time *before,
			     const struct log_time *after);

/* The last epoch that starts at or before @position, or else the first. */
size_t timeline_find_position(const struct timeline *timeline, struct log_position position);

/* The last instant that the log has of the boot of @time, and not before @time. */
struct log_time timeline_boot_end(const struct timeline *timeline, const struct log_time *time);
