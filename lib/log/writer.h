/*
 * Appends events to a log directory: blocks, checkpoints, rotation and retention. It holds the
 * directory's lock. The caller applies each event to @model after appending it, so that a
 * checkpoint taken before any event describes exactly what came earlier.
 *
 * A failing disk is no error to the caller: the writer drops events, retries by itself, and
 * resumes with a checkpoint and a gap, cause "disk".
 */
#pragma once

#include "base/error.h"
#include "log/limits.h"
#include "model/model.h"

struct log_writer_stats {
	uint64_t bytes;		       /* Segments and store. */
	uint64_t events_dropped, gaps; /* For want of a disk. */
	int write_error; /* A positive errno while the log cannot be written, else 0. */
};

struct log_writer;

/*
 * Locks the directory @dir_fd, of which it keeps a duplicate, and which messages call @dir_name.
 * -EBUSY: it has a writer already. Writes nothing yet. @model must outlive the writer.
 */
int log_writer_open(int dir_fd, const char *dir_name, const struct log_limits *limits,
		    const struct model *model, struct log_writer **ret, struct mmapd_error *err);

/*
 * Replays the end of the existing log into the empty @model, so that a restart can continue it.
 * *@ret_until is the monotonic time up to which that log is complete, or 0 if there is none.
 */
int log_writer_recover(struct log_writer *writer, struct pool *pool, struct model *model,
		       uint64_t *ret_until, struct mmapd_error *err);

/* These three return 0 or -ENOMEM. A recording starts with a recording and a clock event. */
int log_writer_append(struct log_writer *writer, const struct event *event);

/* Ends the block, saying that no event before @until is to come. Rotates and vacuums when due. */
int log_writer_flush(struct log_writer *writer, uint64_t until);

/* As log_writer_flush(), and then seals the segment. Whatever comes next opens another. */
int log_writer_rotate(struct log_writer *writer, uint64_t until);

void log_writer_set_limits(struct log_writer *writer, const struct log_limits *limits);
struct log_writer_stats log_writer_stats(const struct log_writer *writer);

/* Unlocks, and drops what was not flushed. Rotate first, for a clean end. Accepts NULL. */
void log_writer_free(struct log_writer *writer);
