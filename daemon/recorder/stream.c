#include "recorder/stream.h"

#include <assert.h>
#include <sys/eventfd.h>

/*
 * The kernel takes a record's time before it publishes the record, and a stalled virtual CPU can
 * stretch that at will. So records wait this long for earlier ones.
 */
#define HOLD_BACK (150 * MSEC)
#define HURRIED_HOLD_BACK (15 * MSEC)

/* A step returns after this many, so that the log is flushed and signals are heard meanwhile. */
#define STEP_SIZE 100000

/* Short enough for a loss to be known by its turn. */
#define HOOKS_CHECK_PAUSE (50 * MSEC)

struct own_event {
	struct event event;
	struct recording recording;
};

int stream_start(struct stream *stream, struct attach *attach, int wake_fd, uint64_t since)
{
	stream->attach = attach;
	stream->since = stream->hooks_checked_at = since;
	stream->dedup.sources = &attach->sources;
	stream->wake_fd = wake_fd;

	int r = order_init(&stream->order, attach->rings.items, 2 * attach->rings.cpus_max,
			   &attach->sources, 0);
	if (r < 0)
		return r;

	_cleanup_close_ int alarm_fd =
		attach->plan.hooks & HOOKS_RUNTIMES ? broker_open_alarm(attach->channel) : -1;
	return drain_start(attach->rings.items, attach->rings.n, wake_fd, alarm_fd, &stream->drain);
}

void stream_done(struct stream *stream)
{
	order_done(&stream->order);
	dedup_done(&stream->dedup);
	drain_free(stream->drain);
	for (size_t i = 0; i < stream->own_events.n; i++)
		free(stream->own_events.items[i]);
	free((void *)stream->own_events.items);
}

int stream_add_event(struct stream *stream, const struct event *event)
{
	struct own_event *own = malloc(sizeof(*own));

	if (!own || array_push(&stream->own_events, own) < 0) {
		free(own);
		return -ENOMEM;
	}
	own->event = *event;
	if (event->type == EVENT_RECORDING) {
		own->recording = *event->recording;
		own->event.recording = &own->recording;
	}
	return order_notice(&stream->order, &(struct record){ .time = event->time,
							      .type = RECORD_EVENT,
							      .event = &own->event });
}

static void drop_oldest_event(struct stream *stream)
{
	assert(stream->own_events.n > 0);
	free(stream->own_events.items[0]);
	memmove((void *)stream->own_events.items, (void *)(stream->own_events.items + 1),
		--stream->own_events.n * sizeof(struct own_event *));
}

int stream_add_gap(struct stream *stream, struct event_gap gap)
{
	gap.since = MAX(gap.since, stream->since);
	return order_notice(&stream->order,
			    &(struct record){ .time = gap.since, .type = RECORD_GAP, .gap = gap });
}

/* The time of the last record that was written while nothing could have been dropped. */
static uint64_t last_safe_time(const struct stream *stream, const struct chunk *chunk,
			       size_t safe_fill)
{
	struct cursor records = cursor_over(chunk->words, MIN(chunk->size, safe_fill)),
		      last = records;
	struct record record;

	while (cursor_left(&records) && record_peek(&records).size <= cursor_left(&records)) {
		last = records;
		record_skip(&records);
	}
	return record_decode(&last, &stream->attach->sources, &record) ? record.time : chunk->since;
}

/*
 * A LOST record shows only once another follows it, so the events' own counters are read instead.
 */
static int account_for_losses(struct stream *stream, const struct chunk *chunk)
{
	const struct ring *ring = &stream->attach->rings.items[chunk->ring];
	struct event_gap gap = { chunk->since, chunk->until, chunk->shed, GAP_SHED,
				 ring->holds_samples };

	int r = chunk->shed ? stream_add_gap(stream, gap) : 0;
	if (r < 0 || !chunk->was_full ||
	    (attach_count_losses(stream->attach, ring, &gap.lost) && !gap.lost))
		return r;

	/* The count is up to this moment, and may take in what a later chunk is missing. */
	gap.since = last_safe_time(stream, chunk, ring_safe_fill(ring));
	gap.until = clock_now();
	gap.cause = GAP_OVERFLOW;
	return stream_add_gap(stream, gap);
}

/* The runs of a program that the kernel has skipped, and the births that it has kept for us. */
static int account_for_hooks(struct stream *stream)
{
	_cleanup_(buffer_done) struct buffer losses = { 0 };
	uint64_t asked_at = clock_now();
	struct raw_task birth;

	int r = broker_collect_losses(stream->attach->channel, &losses);
	if (r < 0)
		return r == -ENOMEM ? r : 0; /* The next time makes up for it. */

	struct cursor rest = cursor_over(losses.data, losses.size);
	int64_t lost_runs = (int64_t)cursor_u64(&rest), more = lost_runs - stream->lost_runs;
	if (more)
		r = stream_add_gap(stream,
				   (struct event_gap){ stream->hooks_checked_at, clock_now(),
						       (uint64_t)MAX(more, 0), GAP_UNTRACED });
	stream->lost_runs = lost_runs;
	stream->hooks_checked_at = asked_at;
	while (r == 0 && cursor_left(&rest) >= sizeof(birth)) {
		cursor_copy(&rest, &birth, sizeof(birth));

		struct record record = record_of_lost_birth(&birth);
		r = order_notice(&stream->order, &record);
	}
	return r;
}

static int take_chunks(struct stream *stream, enum pace pace, uint64_t *ret_until)
{
	struct chunk *chunk = drain_take(stream->drain, ret_until);
	bool may_have_lost =
		pace == PACE_CLOSING || *ret_until > stream->hooks_checked_at + HOOKS_CHECK_PAUSE;
	int r = tracker_prefetch(stream->tracker, chunk, *ret_until);

	for (struct chunk *next; chunk; chunk = next) {
		next = chunk->next;
		may_have_lost |= chunk->was_full;
		if (r == 0)
			r = account_for_losses(stream, chunk);
		order_add(&stream->order, chunk);
	}
	return r == 0 && may_have_lost && stream->attach->plan.hooks ? account_for_hooks(stream)
								     : r;
}

/* Returns 1 at the end of a step. */
static int take_ordered(void *context, struct record *record)
{
	struct stream *stream = context;
	bool is_own = record->type == RECORD_GAP || record->type == RECORD_EVENT;

	if (record->time < stream->since || (!record->pid && !is_own))
		return 0;

	int r = stream->attach->may_have_duplicates ? dedup_is_repeat(&stream->dedup, record) : 0;
	if (r > 0 && record->type == RECORD_SAMPLE && record->source->probe == PROBE_CLOCK)
		stream->attach->doubled_cpu_time += record->sample.weight;
	if (r == 0)
		r = tracker_take(stream->tracker, record);
	if (r < 0)
		return r;
	if (record->type == RECORD_EVENT)
		drop_oldest_event(stream);
	return --stream->step_left == 0;
}

/* Returns 1 if it has stopped short of @horizon. */
static int track_until(struct stream *stream, uint64_t horizon)
{
	stream->step_left = STEP_SIZE;

	int r = order_release(&stream->order, horizon, take_ordered, stream);
	return r == 0 ? tracker_reach(stream->tracker, stream->order.reached) : r;
}

int stream_step(struct stream *stream, enum pace pace)
{
	uint64_t drained_until;

	int r = take_chunks(stream, pace, &drained_until);
	if (r == 0)
		r = tracker_tend(stream->tracker);

	unsigned load = drain_load(stream->drain);
	uint64_t hold_back = pace != PACE_NORMAL || load >= 50 ? HURRIED_HOLD_BACK : HOLD_BACK;
	if (r == 0)
		r = track_until(stream, saturating_sub(drained_until, hold_back));
	/* What is held back fills the queue, so the horizon cannot move. This may cost a gap. */
	if (r == 0 && load >= 100 && drain_load(stream->drain) >= 100)
		r = track_until(stream, drained_until);

	if (r > 0)
		eventfd_write(stream->wake_fd, 1);
	/* Until its fork is drained, a child has no probes on its heap. */
	drain_hurry(stream->drain,
		    pace != PACE_NORMAL || r == -EAGAIN || stream->attach->plan.follows_heap);
	return r == -EAGAIN ? 0 : MIN(r, 0);
}
