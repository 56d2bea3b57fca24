/*
 * Codes the range of a map or an unmap by what the block has shown. An unmap mostly undoes a recent
 * map. A map mostly lies next to the last range or, since the kernel searches from the top down,
 * ends where another starts. What is left is a distance, which is the same in each run of a
 * program, whatever the random layout. Encoder and decoder keep the same state, and it is part of
 * the format.
 */
#pragma once

#include "log/columns.h"

#define RANGE_SPACES 64
#define RANGE_ANCHORS 8
#define RANGE_SLOTS 16384
#define RANGE_CHAINS 4096 /* Few enough to stay in the cache. */

struct range {
	uint64_t start, end;
};

/* The last range in one region of an address space, and the lowest start and highest end there. */
struct anchor {
	struct range last;
	uint64_t floor, ceiling;
};

struct known_space {
	uint32_t pid, n_anchors;
	struct anchor anchors[RANGE_ANCHORS]; /* Most recent first. */
};

/* It starts zeroed. */
struct range_coder {
	struct known_space spaces[RANGE_SPACES];
	struct range slots[RANGE_SLOTS]; /* Mappings that later ranges can refer to. */
	uint16_t free_slots[RANGE_SLOTS];
	uint32_t n_slots, n_free_slots, last_slot;

	/* The encoder's index: chains of the slots in use, by a hash of the start. A link is a slot
	 * plus 1. */
	uint16_t chains[RANGE_CHAINS], links[RANGE_SLOTS];
};

void range_coder_reset(struct range_coder *ranges);

/* After a fork or an exec of @pid. */
void range_coder_forget(struct range_coder *ranges, uint32_t pid);

/* @event is a map, an unmap or a move, all of which but its range is known to both sides. */
void range_coder_put(struct range_coder *ranges, struct buffer *columns, const struct event *event,
		     struct range range);
struct range range_coder_get(struct range_coder *ranges, struct cursor *columns,
			     const struct event *event);

/* A size or a difference, as a number that is small if that is a few whole pages. */
static inline uint64_t to_pages(uint64_t bytes)
{
	return bytes >> 12 | bytes << 52;
}

static inline uint64_t from_pages(uint64_t number)
{
	return number << 12 | number >> 52;
}

static inline uint64_t to_signed_pages(uint64_t difference)
{
	return zigzag((uint64_t)((int64_t)difference >> 12)) | difference << 52;
}

static inline uint64_t from_signed_pages(uint64_t number)
{
	return unzigzag(number << 12 >> 12) << 12 | number >> 52;
}
