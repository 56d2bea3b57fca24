/*
 * Turns ordered records and readings of /proc into events. The kernel's quirks end here.
 *
 * Its promise: for each process and each moment, either the events give the mappings that the
 * kernel had, or a gap says that they may not. Once records flow and /proc can be read, every
 * process becomes certain again. tests/unit/test-tracker.c holds it to that.
 */
#pragma once

#include "attach/attach.h"
#include "drain/drain.h"
#include "track/deaths.h"

/* The tracker borrows all of this. */
struct tracker_setup {
	const struct options *options;
	struct attach *attach;
	struct services services;
	struct host_layout layout;
	struct pool *pool;
	const struct model *model; /* @sink applies each event to it. */
	struct event_sink sink;
	int cgroup_fd;
	uint32_t command_pid;
	uint64_t since; /* When the events were all live. */
};

struct tracker;

int tracker_new(const struct tracker_setup *setup, struct tracker **ret);

/* The services must have let go of its snapshots. Accepts NULL. */
void tracker_free(struct tracker *tracker);

/* After the first recording and clock events: takes over what the model has of an earlier run. */
int tracker_start(struct tracker *tracker);

/*
 * Sees the list of chunks as soon as it is drained, to ask for what will be gone by its turn. No
 * record before @until is still in a ring.
 */
int tracker_prefetch(struct tracker *tracker, const struct chunk *chunks, uint64_t until);

/*
 * These return 0; -EAGAIN if they wait, briefly, for a file or for /proc, and are to be called
 * again; or -ENOMEM. The second is told that no record before @time is still to come.
 */
int tracker_take(struct tracker *tracker, struct record *record);
int tracker_reach(struct tracker *tracker, uint64_t time);

/* COMMAND has been waited for. Without BPF, its exit waits a moment for this. */
void tracker_take_command_end(struct tracker *tracker, struct command_end end);

/* No event is still to come before this time. */
uint64_t tracker_now(const struct tracker *tracker);

/* How often a record has contradicted an address space that was believed exact. */
uint64_t tracker_size_mismatches(const struct tracker *tracker);

/* Collects finished snapshots and asks for those that are due. Once a round. */
int tracker_tend(struct tracker *tracker);

/* Before the end: asks for a last snapshot of whatever is polled, and for no other from then on. */
int tracker_finish(struct tracker *tracker);
/* After the last record and snapshot. */
int tracker_close(struct tracker *tracker);

bool tracker_awaits_snapshots(const struct tracker *tracker);

/* Whether every process that was there at the start has had its snapshot. */
bool tracker_is_ready(const struct tracker *tracker);
