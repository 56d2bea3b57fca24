#include "order/order.h"

#include <errno.h>

/* The clock's interrupt can get its sample in ahead of an earlier one. */
#define SAMPLE_DISORDER_MAX (10 * MSEC)

struct ring_lane {
	struct chunk *first, *last;
	struct cursor unread; /* Of @first. */
	struct record head;
	bool holds_samples;
};

int order_init(struct order *order, const struct ring *rings, size_t n_rings,
	       const struct idmap *sources, uint64_t since)
{
	*order = (struct order){
		.sources = sources,
		.lanes = calloc(n_rings, sizeof(struct ring_lane)),
		.heap = (struct ring_lane **)calloc(n_rings, sizeof(struct ring_lane *)),
		.reached = since,
	};
	if (!order->lanes || !order->heap)
		return -ENOMEM;
	for (; order->n_lanes < n_rings; order->n_lanes++)
		order->lanes[order->n_lanes].holds_samples = rings[order->n_lanes].holds_samples;
	return 0;
}

static void lane_drop_chunk(struct ring_lane *lane)
{
	struct chunk *done = lane->first;

	lane->first = done->next;
	chunk_free(done);
	if (lane->first)
		lane->unread = cursor_over(lane->first->words, lane->first->size);
}

void order_done(struct order *order)
{
	for (size_t i = 0; i < order->n_lanes; i++)
		while (order->lanes[i].first)
			lane_drop_chunk(&order->lanes[i]);
	free(order->lanes);
	free((void *)order->heap);
	free(order->notices.items);
	*order = (struct order){ 0 };
}

/* Returns whether the lane has a head. */
static inline bool lane_advance(const struct order *order, struct ring_lane *lane)
{
	while (lane->first) {
		if (cursor_left(&lane->unread) == 0) {
			lane_drop_chunk(lane);
			continue;
		}
		if (!record_decode(&lane->unread, order->sources, &lane->head))
			lane->head = (struct record){
				.type = RECORD_GAP,
				.time = order->reached,
				.gap = { order->reached, lane->first->until, 1, GAP_UNTRACED,
					 lane->holds_samples },
			};
		lane->head.arrived_at = lane->first->arrived_at;
		__builtin_prefetch(lane->unread.at + CHUNK_PREFETCH_DISTANCE);
		if (lane->head.type != RECORD_NONE)
			return true;
	}
	return false;
}

static void sift_down(struct order *order)
{
	struct ring_lane **heap = order->heap, *moved = heap[0];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < order->n_heap; at = child) {
		if (child + 1 < order->n_heap &&
		    heap[child + 1]->head.time < heap[child]->head.time)
			child++;
		if (moved->head.time <= heap[child]->head.time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static inline void advance_earliest(struct order *order)
{
	if (!lane_advance(order, order->heap[0]))
		order->heap[0] = order->heap[--order->n_heap];
	if (order->n_heap > 1)
		sift_down(order);
}

void order_add(struct order *order, struct chunk *chunk)
{
	struct ring_lane *lane = &order->lanes[chunk->ring];

	chunk->next = NULL;
	if (lane->first) {
		lane->last = lane->last->next = chunk;
		return;
	}
	lane->first = lane->last = chunk;
	lane->unread = cursor_over(chunk->words, chunk->size);
	if (!lane_advance(order, lane))
		return;

	size_t at = order->n_heap++;
	for (; at > 0 && order->heap[(at - 1) / 2]->head.time > lane->head.time; at = (at - 1) / 2)
		order->heap[at] = order->heap[(at - 1) / 2];
	order->heap[at] = lane;
}

int order_notice(struct order *order, const struct record *record)
{
	if (array_reserve(&order->notices, order->notices.n + 1) < 0)
		return -ENOMEM;

	size_t at = order->notices.n++;
	for (; at > order->n_notices_taken && order->notices.items[at - 1].time > record->time;
	     at--)
		order->notices.items[at] = order->notices.items[at - 1];
	order->notices.items[at] = *record;
	return 0;
}

static bool is_late(const struct order *order, const struct ring_lane *lane)
{
	return lane->head.time + (lane->holds_samples ? SAMPLE_DISORDER_MAX : 0) < order->reached;
}

/*
 * Drops the late records at the top of the heap, and puts one gap in their place. A birth is better
 * late than never: without it, a pid's new holder would pass for the old one.
 */
static int replace_late(struct order *order)
{
	struct record gap = {
		.type = RECORD_GAP,
		.time = order->heap[0]->head.time,
		.gap = { order->heap[0]->head.time, order->reached, 0, GAP_LATE, true },
	};
	int r = 0;

	for (; r == 0 && order->n_heap > 0 && is_late(order, order->heap[0]);
	     advance_earliest(order)) {
		const struct ring_lane *lane = order->heap[0];

		gap.gap.lost++;
		gap.gap.samples_only &= lane->holds_samples;
		if (lane->head.type == RECORD_BIRTH) {
			struct record birth = record_of_lost_birth(&lane->head.task.facts);

			birth.time = order->reached;
			r = order_notice(order, &birth);
		}
	}
	return r < 0 ? r : order_notice(order, &gap);
}

static void drop_first_notice(struct order *order)
{
	size_t left = order->notices.n - ++order->n_notices_taken;

	if (left > order->n_notices_taken)
		return;
	memmove(order->notices.items, order->notices.items + order->n_notices_taken,
		left * sizeof(struct record));
	order->notices.n = left;
	order->n_notices_taken = 0;
}

int order_release(struct order *order, uint64_t horizon,
		  int (*take)(void *context, struct record *record), void *context)
{
	int r = 0;

	while (r == 0) {
		struct ring_lane *lane = order->n_heap ? order->heap[0] : NULL;
		struct record *notice = order->notices.n > order->n_notices_taken
						? &order->notices.items[order->n_notices_taken]
						: NULL;
		uint64_t lane_time = lane ? lane->head.time : UINT64_MAX;

		if (notice && notice->time <= MAX(lane_time, order->reached) &&
		    notice->time < horizon) {
			notice->time = order->reached = MAX(notice->time, order->reached);
			r = take(context, notice);
			if (r != -EAGAIN)
				drop_first_notice(order);
		} else if (!lane || lane_time >= horizon) {
			order->reached = MAX(order->reached, horizon);
			break;
		} else if (is_late(order, lane)) {
			r = replace_late(order);
			horizon = MAX(horizon, order->reached + 1);
		} else {
			lane->head.time = order->reached = MAX(lane_time, order->reached);
			r = take(context, &lane->head);
			if (r != -EAGAIN)
				advance_earliest(order);
		}
	}
	return r;
}
