/*
 * The way from the rings to the tracker: drain, order, drop duplicates. The tracker gets one
 * sequence in order of time, with the recorder's own events in their places. Whatever is lost on
 * the way, in a full ring, a full backlog or a skipped BPF program, enters that sequence as a gap.
 */
#pragma once

#include "order/dedup.h"
#include "order/order.h"
#include "track/tracker.h"

struct stream {
	struct attach *attach;
	struct tracker *tracker; /* The caller sets it, before the first step. */
	struct drain *drain;
	struct order order;
	struct dedup dedup;
	ARRAY(struct own_event *) own_events; /* Those that wait for their turn, oldest first. */
	uint64_t since;
	size_t step_left; /* How many more records this step may take. */
	uint64_t hooks_checked_at;
	int64_t lost_runs;
	int wake_fd;
};

/* At the start and the end, somebody is waiting, so records are held back for less long. */
enum pace {
	PACE_STARTING,
	PACE_NORMAL,
	PACE_CLOSING,
};

/* Starts draining. Records before @since do not count. @stream starts zeroed. */
int stream_start(struct stream *stream, struct attach *attach, int wake_fd, uint64_t since);
void stream_done(struct stream *stream);

/* Moves everything on, as far as it can go without waiting. */
int stream_step(struct stream *stream, enum pace pace);

/* These give something its place among the records. A recording event is copied whole. */
int stream_add_event(struct stream *stream, const struct event *event);
int stream_add_gap(struct stream *stream, struct event_gap gap);
