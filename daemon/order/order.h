/*
 * Merges the rings by time, with a queue for each ring and a heap over their first records. The
 * caller moves a horizon, some way behind what has been drained; a record from before the last
 * horizon comes too late, and turns into a gap.
 *
 * The times of released records never decrease: @reached is the latest.
 */
#pragma once

#include "base/array.h"
#include "decode/record.h"
#include "drain/drain.h"

struct order {
	const struct idmap *sources;
	struct ring_queue *queues;
	struct ring_queue **heap; /* The queues that have a record, earliest first. */
	size_t n_queues, n_heap;
	ARRAY(struct record) notices; /* Earliest first. */
	size_t n_notices_taken;
	uint64_t reached;
};

/* Borrows @sources. @since is the time before which nothing counts. Returns 0 or -ENOMEM. */
int order_init(struct order *order, const struct ring *rings, size_t n_rings,
	       const struct idmap *sources, uint64_t since);
void order_done(struct order *order);

/* Takes over @chunk. */
void order_add(struct order *order, struct chunk *chunk);

/* Gives a record that no ring holds its place in time, or the earliest that is left. */
int order_notice(struct order *order, const struct record *record);

/*
 * Sends @take every record before @horizon, until that returns other than 0, which is returned.
 * The record is lent. After -EAGAIN it is sent again next time; else it counts as taken.
 */
int order_release(struct order *order, uint64_t horizon,
		  int (*take)(void *context, struct record *record), void *context);
