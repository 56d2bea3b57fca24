#include "order/order.h"

#include <assert.h>
#include <errno.h>

/* The clock's interrupt can get its sample in ahead of an earlier one. */
#define SAMPLE_DISORDER_MAX (10 * MSEC)

/* What has been drained from one ring and not yet released. */
struct ring_queue {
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
		.queues = calloc(n_rings, sizeof(struct ring_queue)),
		.heap = (struct ring_queue **)calloc(n_rings, sizeof(struct ring_queue *)),
		.reached = since,
	};
	if (!order->queues || !order->heap)
		return -ENOMEM;
	for (; order->n_queues < n_rings; order->n_queues++)
		order->queues[order->n_queues].holds_samples = rings[order->n_queues].holds_samples;
	return 0;
}

static void queue_drop_chunk(struct ring_queue *queue)
{
	struct chunk *done = queue->first;

	queue->first = done->next;
	chunk_free(done);
	if (queue->first)
		queue->unread = cursor_over(queue->first->words, queue->first->size);
}

void order_done(struct order *order)
{
	for (size_t i = 0; i < order->n_queues; i++)
		while (order->queues[i].first)
			queue_drop_chunk(&order->queues[i]);
	free(order->queues);
	free((void *)order->heap);
	free(order->notices.items);
	*order = (struct order){ 0 };
}

/* Returns whether the queue has a head. */
static inline bool queue_advance(const struct order *order, struct ring_queue *queue)
{
	while (queue->first) {
		if (cursor_left(&queue->unread) == 0) {
			queue_drop_chunk(queue);
			continue;
		}
		if (!record_decode(&queue->unread, order->sources, &queue->head))
			queue->head = (struct record){
				.type = RECORD_GAP,
				.time = order->reached,
				.gap = { order->reached, queue->first->until, 1, GAP_UNTRACED,
					 queue->holds_samples },
			};
		queue->head.arrived_at = queue->first->arrived_at;
		__builtin_prefetch(queue->unread.at + CHUNK_PREFETCH_DISTANCE);
		if (queue->head.type != RECORD_NONE)
			return true;
	}
	return false;
}

static void sift_down(struct order *order)
{
	struct ring_queue **heap = order->heap, *moved = heap[0];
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
	if (!queue_advance(order, order->heap[0]))
		order->heap[0] = order->heap[--order->n_heap];
	if (order->n_heap > 1)
		sift_down(order);
}

void order_add(struct order *order, struct chunk *chunk)
{
	assert(chunk->ring < order->n_queues);

	struct ring_queue *queue = &order->queues[chunk->ring];

	chunk->next = NULL;
	if (queue->first) {
		queue->last = queue->last->next = chunk;
		return;
	}
	queue->first = queue->last = chunk;
	queue->unread = cursor_over(chunk->words, chunk->size);
	if (!queue_advance(order, queue))
		return;

	assert(order->n_heap < order->n_queues);
	size_t at = order->n_heap++;
	for (; at > 0 && order->heap[(at - 1) / 2]->head.time > queue->head.time; at = (at - 1) / 2)
		order->heap[at] = order->heap[(at - 1) / 2];
	order->heap[at] = queue;
}

int order_notice(struct order *order, const struct record *record)
{
	if (array_reserve(&order->notices, order->notices.n + 1) < 0)
		return -ENOMEM;

	size_t at = order->notices.n++;
	assert(order->notices.items);
	for (; at > order->n_notices_taken && order->notices.items[at - 1].time > record->time;
	     at--)
		order->notices.items[at] = order->notices.items[at - 1];
	order->notices.items[at] = *record;
	return 0;
}

static bool is_late(const struct order *order, const struct ring_queue *queue)
{
	return queue->head.time + (queue->holds_samples ? SAMPLE_DISORDER_MAX : 0) < order->reached;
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
		const struct ring_queue *queue = order->heap[0];

		gap.gap.lost++;
		gap.gap.samples_only &= queue->holds_samples;
		if (queue->head.type == RECORD_BIRTH) {
			struct record birth = record_of_lost_birth(&queue->head.task.facts);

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
		struct ring_queue *queue = order->n_heap ? order->heap[0] : NULL;
		struct record *notice = order->notices.n > order->n_notices_taken
						? &order->notices.items[order->n_notices_taken]
						: NULL;
		uint64_t queue_time = queue ? queue->head.time : UINT64_MAX;

		if (notice && notice->time <= MAX(queue_time, order->reached) &&
		    notice->time < horizon) {
			notice->time = order->reached = MAX(notice->time, order->reached);
			r = take(context, notice);
			if (r != -EAGAIN)
				drop_first_notice(order);
		} else if (!queue || queue_time >= horizon) {
			order->reached = MAX(order->reached, horizon);
			break;
		} else if (is_late(order, queue)) {
			r = replace_late(order);
			horizon = MAX(horizon, order->reached + 1);
		} else {
			queue->head.time = order->reached = MAX(queue_time, order->reached);
			r = take(context, &queue->head);
			if (r != -EAGAIN)
				advance_earliest(order);
		}
	}
	return r;
}
