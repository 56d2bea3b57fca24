/*
 * How far a log has been shipped to one destination. It is saved only after what it covers has
 * arrived, so an old or lost position costs a repeat and never a loss.
 */
#pragma once

#include "log/reader.h"

/* Just before an event of the log. */
struct event_position {
	struct log_position epoch;
	uint64_t index;	    /* How many events of the epoch come before it. */
	uint64_t monotonic; /* Damage changes that count; nothing later than this was shipped. */
};

struct ship_position {
	struct event_position next; /* Zeroed if nothing was shipped. */
	uint64_t epoch_since;	    /* Wall time. Tells this log from another in its place. */
	uint64_t shipped_until;	    /* Wall time. */
	uint64_t schema_created;    /* Tells the database from a later one of the same name. */
};

static inline bool same_epoch(struct log_position a, struct log_position b)
{
	return a.segment == b.segment && a.offset == b.offset;
}

/* Opens and locks the file for @key, making @dir if need be. Returns its descriptor. */
int position_open(const char *dir, uint64_t key, struct mmapd_error *err);

/* Returns false if the file is damaged. *@ret is then zeroed, as it is for an empty one. */
bool position_load(int fd, struct ship_position *ret);

int position_save(int fd, const struct ship_position *position, struct mmapd_error *err);
