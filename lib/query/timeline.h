/*
 * Where in a log the ends of a window lie, judged by its epochs alone. A log is in the order of its
 * boots and their monotonic clocks. The wall clock can jump either way, so a wall time may lie in
 * it twice, where the first counts, or not at all.
 */
#pragma once

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "query/selection.h"

/* Two readings of the clocks that differ by less than this are not a step. */
#define CLOCK_STEP_MIN MSEC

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
};

static inline bool same_boot(const uint8_t *a, const uint8_t *b)
{
	return memcmp(a, b, BOOT_ID_SIZE) == 0;
}

/* What to add to a monotonic time, to get the wall time. It may wrap around. */
static inline uint64_t clock_offset(const struct log_time *time)
{
	return time->wall - time->monotonic;
}

/* The instant @monotonic, by the boot and the clock of @base. */
static inline struct log_time instant_by(const struct log_time *base, uint64_t monotonic)
{
	struct log_time time = *base;

	time.monotonic = monotonic;
	time.wall = monotonic + clock_offset(base);
	return time;
}

static inline bool is_clock_step(uint64_t offset, uint64_t other_offset)
{
	return MIN(offset - other_offset, other_offset - offset) >= CLOCK_STEP_MIN;
}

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

/* How many boots have the instant @monotonic in the log. *@ret is that in the latest of them. */
int timeline_find_stamp(const struct timeline *timeline, uint64_t monotonic, struct log_time *ret);
