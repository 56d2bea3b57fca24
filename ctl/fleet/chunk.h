/*
 * A chunk is the stretch of a log whose samples are summed into one set of rows. It ends with its
 * minute, its epoch or its recording, and when it has grown large. So it is read whole from one
 * checkpoint, is vacuumed whole or not at all, and fits in a small memory.
 *
 * Where chunks end, and the ids that they get, follow from the log alone. That is what lets a
 * repeat replace the rows that it repeats, so these rules are as permanent as the schema.
 */
#pragma once

#include "answers/endings.h"
#include "answers/net-growth.h"
#include "fleet/ids.h"
#include "fleet/position.h"
#include "profile/collector.h"
#include "replay/workload.h"

/* Finds the ends of chunks. It starts zeroed, at the start of an epoch. */
struct chunker {
	struct log_position epoch;
	uint64_t recording;
	uint64_t minute, latest_minute; /* Wall time. */
	uint64_t repeat;		/* Chunks since the first of @latest_minute. */
	struct idmap stacks;		/* The chunk's distinct pairs of thread and stack. */
	uint64_t load, samples;
};

void chunker_done(struct chunker *chunker);

/* Whether @event can be the first of a chunk. Those that set the clock cannot. */
bool event_is_in_chunk(const struct event *event);

/* Takes each such event before it is applied. Returns 1 if it starts a chunk, 0 or -ENOMEM. */
int chunker_take(struct chunker *chunker, const struct model *model, struct log_position epoch,
		 const struct event *event);

/* A process, for as long as it has one name, one cgroup and one pod. The texts may be NULL. */
struct row_owner {
	struct process_id process;
	uint32_t pid, inner_pid;
	struct text *comm, *cgroup;
	struct pod pod;
	struct slice workload; /* Within the pod's name. */
};

/* Borrows the texts. */
struct row_owner row_owner_of(const struct model *model, const struct process *process);

struct row_owner row_owner_ref(struct row_owner owner);
void row_owner_unref(const struct row_owner *owner);

/* Its workload, its systemd service, or else its program: scopes and containers come and go. */
struct slice row_owner_service(const struct row_owner *owner);

/* What becomes one row. */
struct profile_row {
	struct row_owner owner;
	uint64_t id;	       /* The same whenever this log is read. */
	uint64_t since, until; /* The wall time of its first sample and its last. */
	uint32_t index;
	struct unread_runtimes unread;
	bool has_dumped_names, has_exited_children; /* For enum profile_doubt. */
};

/* A process whose memory changed. */
struct growth_owner {
	struct row_owner owner;
	struct memory_changes changes;
	bool is_heap_stopped;
};

/* What became of processes and their memory in a chunk. */
struct chunk_history {
	struct endings endings;
	struct ending_search search;
	struct net_growth net;
	ARRAY(struct growth_owner) grown;
	struct profile growth; /* Its tags are indexes of @grown. */
	bool was_polled;       /* At some time, removals were not traced. */
};

struct log_chunk {
	struct event_position start;
	uint64_t id, minute;
	uint64_t since, until; /* Wall time. */
	uint64_t closed_at;    /* When the next one began, on CLOCK_MONOTONIC. */
	struct recording recording;
	struct collector *collector; /* Its tags are indexes of @profile_rows. */
	ARRAY(struct profile_row *) profile_rows;
	struct idmap profile_rows_by_id;
	struct chunk_history *history; /* NULL unless it is kept. */
};

/* The chunk that @chunker is in. Returns NULL when out of memory. */
struct log_chunk *chunk_new(const struct chunker *chunker, const struct model *model,
			    struct event_position start);
void chunk_free(struct log_chunk *chunk);

/* These return 0 or -ENOMEM. */
int chunk_keep_history(struct log_chunk *chunk, struct replay *replay);
int chunk_add_sample(struct log_chunk *chunk, const struct replay *replay,
		     const struct event *event);

/* Takes every other event, also after the chunk's end: those can name its code. */
int chunk_take(struct log_chunk *chunk, const struct replay *replay, const struct event *event);

/* Call it while the model is as at the chunk's end. A second call does nothing. */
int chunk_close(struct log_chunk *chunk);

/* Closes it, and names its stacks. Those of its samples go to @profile. */
int chunk_finish(struct log_chunk *chunk, struct symbolizer *symbolizer, struct profile *profile);
