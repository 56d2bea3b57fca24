/* The framing of a segment: its header, and the headers of its blocks. See mmapd-log(5). */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "log/position.h"

#define LOG_VERSION 2
#define LOG_INCOMPATIBLE_KNOWN 0

#define SEGMENT_MAGIC "\x89mmapd\r\n"
#define SEGMENT_MAGIC_SIZE 8
#define SEGMENT_HEADER_SIZE 40

#define BLOCK_MARKER "\xb1\x0c\x6d\xf5"
#define BLOCK_MARKER_SIZE 4
#define BLOCK_PREFIX_SIZE 10 /* Marker, size, its complement, and the checksum of the rest. */
#define BLOCK_HEADER_SIZE_MAX 255
#define BLOCK_EVENTS_MAX 65536
#define BLOCK_SIZE_MAX (16 * MIB) /* Of a payload, stored and decompressed alike. */

struct segment_header {
	uint32_t version, compatible, incompatible;
	uint64_t sequence;
	/* If the segment before was left without a seal, where its whole blocks end. Else 0. */
	uint64_t previous_end;
};

enum block_kind {
	BLOCK_EVENTS,
	BLOCK_CHECKPOINT,
	BLOCK_SEAL,
};

enum {
	CHECKPOINT_FIRST = 1,
	CHECKPOINT_LAST = 2,
	/* Each payload tells its own format, so that a damaged segment header costs no event. */
	PAYLOAD_FORMAT_2 = 4,
};

struct log_counts {
	uint64_t events, gaps, lost;
};

struct block {
	uint64_t kind, flags;
	uint64_t size, raw_size; /* The payload is compressed unless they are equal. */
	uint64_t scope;		 /* The offset of the block at which its definitions began. */
	uint64_t since, until;	 /* Monotonic. */
	uint64_t wall;		 /* At @until. */
	struct log_counts counts;
	uint32_t checksum; /* Of the payload. */
	uint64_t reach;	   /* How long before @until its earliest late gap began; 0 without one. */

	/* With CHECKPOINT_FIRST: */
	uint8_t boot[BOOT_ID_SIZE];
	uint64_t continues; /* The @until of the block before, if nothing is lost between; or 0. */

	/* Not stored: */
	struct log_position position;
	size_t header_size;
};

enum parse_result {
	PARSE_SOUND,
	PARSE_SHORT, /* The bytes end too early, and are right as far as can be told. */
	PARSE_DAMAGED,
};

void segment_header_put(struct buffer *out, const struct segment_header *header);
enum parse_result segment_header_parse(struct cursor in, struct segment_header *ret);

void block_header_put(struct buffer *out, const struct block *block);
enum parse_result block_header_parse(struct cursor in, struct log_position position,
				     struct block *ret);

uint32_t log_checksum(const void *data, size_t size, uint64_t seed);

/* It covers the position, so a block that is out of its place is not believed. */
uint32_t block_header_checksum(const uint8_t *header, size_t size, struct log_position position);

static inline uint64_t block_end(const struct block *block)
{
	return block->position.offset + block->header_size + block->size;
}

static inline bool block_starts_epoch(const struct block *block)
{
	return block->kind == BLOCK_CHECKPOINT && (block->flags & CHECKPOINT_FIRST);
}

static inline bool block_ends_checkpoint(const struct block *block)
{
	return block->kind == BLOCK_CHECKPOINT && (block->flags & CHECKPOINT_LAST);
}

/* The instant @monotonic of @boot, by the wall clock as @block has it. */
struct log_time block_time(const struct block *block, const uint8_t *boot, uint64_t monotonic);

/* Adds what @block tells of the recording, which a checkpoint's own events are no part of. */
void log_counts_add_block(struct log_counts *counts, const struct block *block);
void log_counts_add(struct log_counts *counts, const struct log_counts *more);

/* A difference, as a number that is small if the difference is, whatever its sign. */
static inline uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t number)
{
	return number >> 1 ^ -(number & 1);
}
