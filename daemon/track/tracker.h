/*
 * Turns ordered, paired records and looks at /proc into events. The kernel's quirks end here.
 *
 * Beside the model it keeps, for each address space, the ranges that are in doubt: those that may
 * have changed unseen, each with the time until which. A record that settles a range takes it out.
 * So whatever is still in doubt after a reading of /proc has not changed during that reading, and
 * can be copied from it, however busy the process was. That is how a snapshot joins the records.
 */
#pragma once

#include "attach/attach.h"
#include "decode/record.h"
#include "drain/drain.h"
#include "objects/objects.h"

/* The tracker borrows all of this. */
struct tracker_setup {
	const struct options *options;
	struct broker *broker;
	struct attach *attach;
	struct objects *objects;
	struct pool *pool;
	const struct model *model; /* @sink applies each event to it. */
	struct event_sink sink;
	int cgroup_fd, wake_fd;
	uint32_t command_pid;
	uint64_t since; /* When the events were all live. */
};

struct tracker;

int tracker_new(const struct tracker_setup *setup, struct tracker **ret);
void tracker_free(struct tracker *tracker);

/* After the first recording event: takes over what the model holds from an earlier run. */
int tracker_start(struct tracker *tracker);

/* Sees the list of chunks as soon as it is drained, to ask for what will be gone by its turn. */
int tracker_scout(struct tracker *tracker, const struct chunk *chunks);

/*
 * These return 0; -EAGAIN if they wait, briefly, for a file or for /proc, and are to be called
 * again; or -ENOMEM. The second is told that no record before @time is still to come.
 */
int tracker_take(struct tracker *tracker, struct record *record);
int tracker_reach(struct tracker *tracker, uint64_t time);

/* No event is still to come before this time. */
uint64_t tracker_now(const struct tracker *tracker);

/* Collects finished looks and asks for those that are due. Once a round. */
int tracker_tend(struct tracker *tracker);

/* Before the end: asks for a last look at whatever is polled, and for no other from then on. */
int tracker_finish(struct tracker *tracker);
bool tracker_is_looking(const struct tracker *tracker);

/* Whether every process that was there at the start has had its snapshot. */
bool tracker_is_ready(const struct tracker *tracker);
