/*
 * Reads a log directory, which may be written, rotated and vacuumed meanwhile. An epoch is a
 * checkpoint and the events up to the next one; it can be read without any other.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "log/position.h"
#include "log/summary.h"

enum log_item {
	LOG_END,	      /* For now: a later call returns what was written since. */
	LOG_EVENT,	      /* Damage and vacuumed segments arrive as gap events. */
	LOG_CHECKPOINT,	      /* Empty the model: its description follows. No event is lent. */
	LOG_CHECKPOINT_EVENT, /* Part of that description. Apply it, but it did not happen now. */
};

struct log_reader;

/*
 * Events refer to values in @pool. -ENOENT: no such directory. -ENODATA: it holds no log.
 * -EPROTONOSUPPORT: the format is newer. The reader starts at the oldest epoch.
 */
int log_reader_open(const char *dir, struct pool *pool, struct log_reader **ret,
		    struct mmapd_error *err);
int log_reader_open_at(int dir_fd, const char *dir_name, struct pool *pool, struct log_reader **ret,
		       struct mmapd_error *err);
void log_reader_free(struct log_reader *reader);
DEFINE_CLEANUP(struct log_reader *, log_reader_free)

/* Lends the epochs, oldest first, until the next call of this function. Decodes no events. */
int log_reader_epochs(struct log_reader *reader, const struct log_epoch **ret, size_t *ret_n,
		      struct mmapd_error *err);

/* The first instant of the log, and the last up to which it is complete. Decodes no events. */
int log_reader_span(struct log_reader *reader, struct log_time *ret_since,
		    struct log_time *ret_until, struct mmapd_error *err);

/* From seals and block headers. Decodes no events, and leaves the reader where it is. */
int log_reader_summary(struct log_reader *reader, struct log_summary *ret, struct mmapd_error *err);

/* Whether the newest segment had its seal, when epochs or span were last asked for. */
bool log_reader_is_sealed(const struct log_reader *reader);

/* Whether a daemon has the directory open for writing now. */
bool log_reader_has_writer(const struct log_reader *reader);

/*
 * The monotonic time up to which one must read to have met every late gap that began at or before
 * @at, or 0 if there is none. As of when epochs or span were last asked for. Decodes no events.
 */
uint64_t log_reader_late_gaps_until(const struct log_reader *reader, const struct log_time *at);

/* Goes to the epoch at @position; if that has been vacuumed, to the oldest, through a gap. */
int log_reader_seek(struct log_reader *reader, struct log_position position,
		    struct mmapd_error *err);

/*
 * Returns an enum log_item, lending *@ret until the next call, or a negative errno. A checkpoint
 * is delivered only where a model needs it: first, and after a seek, damage or a disk gap.
 */
int log_reader_next(struct log_reader *reader, const struct event **ret, struct mmapd_error *err);

/* The epoch being read, and the instant up to which all events have been delivered. */
struct log_position log_reader_epoch(const struct log_reader *reader);
struct log_time log_reader_reached(const struct log_reader *reader);

/*
 * False if no gap event is yet to be delivered up to the monotonic time @until. Reads headers only.
 */
bool log_reader_may_have_gap(const struct log_reader *reader, uint64_t until);
