#include "order/order.h"

/* The clock's interrupt can get its sample in ahead of an earlier one. */
#define SAMPLE_DISORDER_MAX (10 * MSEC)

struct lane {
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
		.lanes = calloc(n_rings, sizeof(struct lane)),
		.heap = (struct lane **)calloc(n_rings, sizeof(struct lane *)),
		.reached = since,
	};
	if (!order->lanes || !order->heap)
		return -ENOMEM;
	for (; order->n_lanes < n_rings; order->n_lanes++)
		order->lanes[order->n_lanes].holds_samples = rings[order->n_lanes].holds_samples;
	return 0;
}

static void lane_drop_chunk(struct lane *lane)
{
	struct chunk *done = lane->first;

	lane->first = done->next;
	chunk_unref(done);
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
static inline bool lane_advance(const struct order *order, struct lane *lane)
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
		lane->head.chunk = lane->first;
		__builtin_prefetch(lane->unread.at + CHUNK_PREFETCH_DISTANCE);
		if (lane->head.type != RECORD_NONE)
			return true;
	}
	return false;
}

static void sift_down(struct order *order)
{
	struct lane **heap = order->heap, *moved = heap[0];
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
	struct lane *lane = &order->lanes[chunk->ring];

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
	for (; at > 0 && order->notices.items[at - 1].time <= record->time; at--)
		order->notices.items[at] = order->notices.items[at - 1];
	order->notices.items[at] = *record;
	return 0;
}

static bool is_late(const struct order *order, const struct lane *lane)
{
	return lane->head.time + (lane->holds_samples ? SAMPLE_DISORDER_MAX : 0) < order->reached;
}

/* Drops the late records at the top of the heap, and returns the one gap that stands for them. */
static struct record take_late(struct order *order)
{
	struct record gap = {
		.type = RECORD_GAP,
		.time = order->reached,
		.gap = { order->heap[0]->head.time, order->reached, 0, GAP_LATE, true },
	};

	for (; order->n_heap > 0 && is_late(order, order->heap[0]); advance_earliest(order)) {
		gap.gap.lost++;
		gap.gap.samples_only &= order->heap[0]->holds_samples;
	}
	return gap;
}

int order_release(struct order *order, uint64_t horizon,
		  int (*take)(void *context, struct record *record), void *context)
{
	for (int r = 0;;) {
		if (r != 0)
			return r;

		struct lane *lane = order->n_heap ? order->heap[0] : NULL;
		struct record *notice =
			order->notices.n ? &order->notices.items[order->notices.n - 1] : NULL;
		uint64_t lane_time = lane ? lane->head.time : UINT64_MAX;

		if (notice && notice->time <= lane_time && notice->time < horizon) {
			struct record record = *notice;

			order->notices.n--;
			record.time = order->reached = MAX(record.time, order->reached);
			r = take(context, &record);
		} else if (!lane || lane_time >= horizon) {
			order->reached = MAX(order->reached, horizon);
			return 0;
		} else if (is_late(order, lane)) {
			struct record gap = take_late(order);

			r = take(context, &gap);
		} else {
			lane->head.time = order->reached = MAX(lane_time, order->reached);
			r = take(context, &lane->head);
			advance_earliest(order);
		}
	}
}
