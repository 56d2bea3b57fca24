/*
 * The thread that empties the rings, and does nothing else. It hands over copies through a
 * lock-free list that is bounded in bytes. When that fills up it discards samples, and only then
 * leaves mappings in their rings, where the kernel counts what no longer fits.
 */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "drain/ring.h"

/* A chunk has left the cache by the time that it is read. */
#define CHUNK_PREFETCH_DISTANCE 1536

/* Whole records from one ring. Once taken, it belongs to the main thread. */
struct chunk {
	struct chunk *next;
	atomic_size_t *account;
	size_t ring;	     /* An index. */
	uint64_t since;	     /* The ring was last emptied after this time, */
	uint64_t until;	     /* and this time before that one. */
	uint64_t arrived_at; /* When it was taken. */
	uint64_t shed;	     /* Samples that were discarded instead of copied. */
	bool was_full;	     /* The kernel may have dropped records. */
	size_t size;
	uint64_t words[];
};

/* Every chunk must be gone before its drain is. */
void chunk_free(struct chunk *chunk);

struct drain;

/*
 * Starts the thread. It borrows @rings, and adds to the eventfd @wake_fd when there is news. Unless
 * @alarm_fd is negative, it is a BPF ring buffer, whose records make the thread hurry for a moment.
 */
int drain_start(struct ring *rings, size_t n_rings, int wake_fd, int alarm_fd, struct drain **ret);
void drain_free(struct drain *drain);

/* More rings of the same array have been mapped, so that there are now @n_rings. */
int drain_extend(struct drain *drain, size_t n_rings);

/* Gives the caller a list, oldest first, that completes what was written before *@ret_until. */
struct chunk *drain_take(struct drain *drain, uint64_t *ret_until);

/* How much of the bound is in use, in percent. From 100 on, nothing more will come. */
unsigned drain_load(const struct drain *drain);

/* While @hurry, passes follow each other within milliseconds. */
void drain_hurry(struct drain *drain, bool hurry);
