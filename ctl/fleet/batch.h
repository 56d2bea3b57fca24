/*
 * The rows that wait to be sent to ClickHouse, in RowBinary, and the groups of columns that several
 * tables have. Whoever adds a row puts its columns in the order of schema.c.
 *
 * A row's key follows from the log alone, so a repeat counts once. Stacks and functions that were
 * sent lately are left out, which only saves traffic.
 */
#pragma once

#include "fleet/receiver.h"
#include "fleet/rollup.h"
#include "fleet/schema.h"

/* A server takes at most 100 partitions in one insert. */
#define BATCH_DAYS 32
#define SENT_SETS 65536
#define SENT_WAYS 4

struct batcher {
	struct receiver receiver;
	struct clickhouse db;
	uint64_t checked_at;

	struct buffer rows[TABLE_COUNT];
	size_t n_days;
	uint64_t days[BATCH_DAYS];

	/* The chunks of one recording, epoch and ROLLUP_SPAN. A large one is sent in pieces. */
	struct {
		uint64_t id, minute, piece;
		struct event_position start;
		struct recording recording;
		struct rollup sums;
	} block;

	/* The rows that were sent lately. To forget one only costs sending it again. */
	uint64_t (*sent)[SENT_WAYS];
	uint64_t blind_until; /* The end of the last stretch that could not be shipped. */
};

static inline struct batcher *batcher_of(const struct receiver *to)
{
	return (struct batcher *)to;
}

/* Whether the row with @digest has to be sent. From now on, it counts as sent. */
bool batch_is_new(struct batcher *batcher, uint64_t digest);

/* Puts the day of @time, the host and the labels. */
struct buffer *batch_start_row(struct receiver *to, enum table_id table, uint64_t time,
			       const struct recording *recording);

void put_program(struct buffer *row, const struct row_owner *owner);
void put_owner(struct buffer *row, const struct row_owner *owner);

/* What a row of sums covers. */
struct row_part {
	uint64_t minute, id, since, until;
	uint64_t size; /* It grows while the chunk does. */
	bool settled;  /* No event or name is yet to come. */
};

bool batch_part_is_new(struct batcher *batcher, const struct row_part *part);
void put_part(struct buffer *row, const struct row_part *part);

/* Returns the id of each function, which the caller frees; or NULL when out of memory. */
uint64_t *batch_add_functions(struct batcher *batcher, const struct profile *profile,
			      uint64_t time);

/* Returns the stack's id. */
uint64_t batch_add_stack(struct batcher *batcher, const struct profile_stack *stack,
			 const uint64_t *ids, uint64_t time);

#define PUT_ARRAY(row, n, put, item)             \
	do {                                     \
		buffer_put_varint(row, n);       \
		for (size_t i = 0; i < (n); i++) \
			put(row, item);          \
	} while (0)
