/*
 * A window is the stretch of a log whose samples are summed into one set of rows. It ends with its
 * minute, its epoch or its recording, and when it has grown large. So it is read whole from one
 * checkpoint, is vacuumed whole or not at all, and fits in a small memory.
 *
 * Where windows end, and the ids that they get, follow from the log alone. That is what lets a
 * repeat replace the rows that it repeats, so these rules are as permanent as the schema.
 */
#pragma once

#include "fleet/ids.h"
#include "fleet/position.h"
#include "profile/collector.h"

/* Finds the ends of windows. It starts zeroed, at the start of an epoch. */
struct cutter {
	struct log_position epoch;
	uint64_t recording;
	uint64_t minute, latest_minute; /* Wall time. */
	uint64_t repeat;		/* Windows since the first of @latest_minute. */
	struct idmap stacks;		/* The window's distinct pairs of thread and stack. */
	uint64_t load, samples;
};

void cutter_done(struct cutter *cutter);

/* Whether @event can be the first of a window. Those that set the clock cannot. */
bool event_is_in_window(const struct event *event);

/* Takes each such event before it is applied. Returns 1 if it starts a window, 0 or -ENOMEM. */
int cutter_take(struct cutter *cutter, const struct model *model, struct log_position epoch,
		const struct event *event);

/* A process, for as long as it has one name and one cgroup. The texts may be NULL. */
struct owner {
	struct process_id process;
	uint32_t pid, inner_pid;
	struct text *comm, *cgroup;
};

/* Borrows the texts. */
struct owner owner_of(const struct model *model, const struct process *process);

/* What becomes one row. */
struct share {
	struct owner owner;
	uint64_t id;	       /* The same whenever this log is read. */
	uint64_t since, until; /* The wall time of its first sample and its last. */
	uint32_t index;
};

struct window {
	struct place start;
	uint64_t id, minute;
	uint64_t since, until; /* Wall time. */
	uint64_t closed_at;    /* When the next one began, on CLOCK_MONOTONIC. */
	struct recording recording;
	struct collector *collector; /* Its tags are indexes of @shares. */
	ARRAY(struct share *) shares;
	struct idmap shares_by_id;
};

/* The window that @cutter is in. Returns NULL when out of memory. */
struct window *window_new(const struct cutter *cutter, const struct model *model,
			  struct place start);
void window_free(struct window *window);

/* Returns 0 or -ENOMEM. */
int window_add_sample(struct window *window, const struct replay *replay,
		      const struct event *event);
