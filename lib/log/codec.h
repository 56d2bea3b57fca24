/*
 * Events to a block's payload and back. The encoder and the decoder mirror each other.
 *
 * An event is its type, task and time; then its packed part, if the type has one; then its declared
 * fields. A packed part is coded by hand against the earlier events of the block, in columns of its
 * own. Every reader knows all packed parts, since none is added or changed within a format.
 *
 * The encoder writes format 2. The decoder also reads format 1, which has the same columns but
 * tells neither how many fields a type has nor where definitions stand.
 */
#pragma once

#include "base/clock.h"
#include "log/field-coder.h"
#include "log/range-coder.h"

/* /proc tells a process's start in these. */
#define START_TICK (10 * MSEC)

enum start_coding {
	START_NONE,
	START_BY_TIME,
	START_BY_TICKS,
};

/* What the earlier events of a block let both sides expect. Each block starts from zero. */
struct delta_state {
	uint64_t time;
	uint32_t newest_pid;
	uint64_t map_start, offset; /* Of the last map with details. */
	uint64_t parent_pid, start_offset, start_ticks;
	uint64_t sample_weight, fault_weight, fault_page;
	uint64_t jit_end;
	uint64_t last_file;
	uint64_t counted_types; /* A bit for each type whose number of fields has been told. */
};

static inline enum log_column time_column(unsigned type)
{
	switch (type) {
	case EVENT_MAP:
		return COLUMN_TIME_MAP;
	case EVENT_UNMAP:
		return COLUMN_TIME_UNMAP;
	case EVENT_SAMPLE:
		return COLUMN_TIME_SAMPLE;
	default:
		return COLUMN_TIME_OTHER;
	}
}

/* COLUMN_MAP_SHAPE holds a map's permissions, its flags, and whether it is more than plain. */
enum {
	SHAPE_PERMS = PERM_READ | PERM_WRITE | PERM_EXEC | PERM_SHARED,
	SHAPE_FLAGS = MAP_JOINS_BELOW | MAP_JOINS_ABOVE | MAP_UNCERTAIN,
	SHAPE_FLAGS_SHIFT = 4,
	SHAPE_HAS_DETAILS = 0x80, /* A file, a stack, an offset, or another call than mmap. */
};

enum {
	UNMAP_HAS_HOLES = 1,
	UNMAP_HAS_SINCE = 2,
};

enum offset_coding {
	OFFSET_ZERO,
	OFFSET_IN_STEP, /* As far from the last map's as its start is. */
	OFFSET_GIVEN,
};

static inline uint64_t expected_offset(const struct delta_state *deltas, uint64_t start)
{
	return deltas->offset + (start - deltas->map_start);
}

/* It starts zeroed. After an error it is fit only for encoder_done(). */
struct event_encoder {
	struct packer packer;
	struct definition_encoder defined;
	struct delta_state deltas;
	struct idmap tasks;	  /* Each one's number from 1, by pid and tid. */
	uint64_t task_key;	  /* Of the last event. */
	struct log_counts counts; /* Of the block so far. */
	uint64_t late_since;	  /* Of the block's earliest late gap, or UINT64_MAX. */
	struct range_coder *ranges;
};

/* Leaves it zeroed. */
void encoder_done(struct event_encoder *encoder);

/* Whether the block must end before another event, and whether the scope must too. */
bool encoder_block_is_full(const struct event_encoder *encoder);
bool encoder_scope_is_full(const struct event_encoder *encoder);

/* Between blocks only. */
void encoder_new_scope(struct event_encoder *encoder);

/* @since is the block's. Returns 0 or -ENOMEM, which may also show only at the block's end. */
int encoder_put_declared(struct event_encoder *encoder, uint64_t since, const struct event *event,
			 const struct event_declaration *declaration);

static inline int encoder_put(struct event_encoder *encoder, uint64_t since,
			      const struct event *event)
{
	return encoder_put_declared(encoder, since, event, event_declaration(event->type));
}

/* Appends the payload to @out, and fills in @block's format, sizes, checksum, counts and reach. */
int encoder_end_block(struct event_encoder *encoder, struct block *block, struct buffer *out);

struct event_decoder;

/* Returns NULL when out of memory. */
struct event_decoder *decoder_new(struct pool *pool);
void decoder_free(struct event_decoder *decoder);
DEFINE_CLEANUP(struct event_decoder *, decoder_free)

/*
 * Borrows @payload. A scope's blocks come in their order, but need not all come. These two return
 * -EBADMSG for a payload that makes no sense, and the rest of its block is then left out.
 */
int decoder_start_block(struct event_decoder *decoder, const struct block *block,
			const uint8_t *payload);

/* Returns 1 and lends *@ret until the next call, or 0 at the end of the block. */
int decoder_next(struct event_decoder *decoder, const struct event **ret);
