/*
 * Turns the walk's blocks into items. A loss is told once the block after it has shown how long it
 * lasted, or at the end of the log. What the reader makes up itself waits in a short queue.
 */
#include "log/reader.h"

#include <fcntl.h>

#include "log/codec.h"
#include "log/segment-list.h"
#include "log/walk.h"

struct made_item {
	enum log_item item;
	struct event event;
};

struct loss {
	bool happened;
	bool told; /* At the end of the log. Whatever comes later may show it to be longer. */
	uint8_t cause;
	uint64_t events;
	struct log_time end; /* How far the log is known to have gone on, or zero. */
};

/* All that a seek resets. */
struct progress {
	bool begun;	 /* The caller has had a checkpoint, and @reached means something. */
	bool in_step;	 /* Its model has missed nothing since. */
	bool describing; /* The checkpoint being passed is one that it gets. */
	bool in_block;	 /* The decoder is at work on @block. */
	bool held;	 /* @block is to be taken up once the queue is empty. */
	bool has_clock;	 /* And @clock_time and @clock are the last that it got. */
	uint64_t clock_time;
	struct event_clock clock;
	struct log_time reached;
	struct loss loss;
	/* In a fallback, the epoch that was sought. All before it counts as its checkpoint. */
	struct log_epoch goal;
	struct made_item queue[3];
	size_t n_queued, n_taken;
};

struct log_reader {
	struct log_directory directory;
	struct segment_list list;
	struct block_walk walk;
	struct event_decoder *decoder;
	struct block block;
	struct buffer payload;
	struct log_position epoch;
	uint8_t boot[BOOT_ID_SIZE];
	struct progress at;
};

static int open_reader(int at_fd, const char *path, const char *name, struct pool *pool,
		       struct log_reader **ret, struct mmapd_error *err)
{
	_cleanup_(log_reader_freep) struct log_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_no_memory(err);

	walk_init(&reader->walk, &reader->directory);
	int r = log_directory_open(&reader->directory, at_fd, path, name, err);
	if (r == 0)
		r = segment_list_update(&reader->list, &reader->directory, err);
	if (r < 0)
		return r;
	reader->decoder = decoder_new(pool);
	if (!reader->decoder)
		return error_no_memory(err);
	*ret = take_ptr(&reader);
	return 0;
}

int log_reader_open(const char *dir, struct pool *pool, struct log_reader **ret,
		    struct mmapd_error *err)
{
	return open_reader(AT_FDCWD, dir, dir, pool, ret, err);
}

int log_reader_open_at(int dir_fd, const char *dir_name, struct pool *pool, struct log_reader **ret,
		       struct mmapd_error *err)
{
	return open_reader(dir_fd, ".", dir_name, pool, ret, err);
}

void log_reader_free(struct log_reader *reader)
{
	if (!reader)
		return;
	decoder_free(reader->decoder);
	buffer_done(&reader->payload);
	walk_done(&reader->walk);
	segment_list_done(&reader->list);
	log_directory_done(&reader->directory);
	free(reader);
}

int log_reader_epochs(struct log_reader *reader, const struct log_epoch **ret, size_t *ret_n,
		      struct mmapd_error *err)
{
	int r = segment_list_update(&reader->list, &reader->directory, err);
	if (r < 0)
		return r;
	if (segment_list_gather_epochs(&reader->list) < 0)
		return error_no_memory(err);
	*ret = reader->list.epochs.items;
	*ret_n = reader->list.epochs.n;
	return 0;
}

int log_reader_span(struct log_reader *reader, struct log_time *ret_since,
		    struct log_time *ret_until, struct mmapd_error *err)
{
	const struct log_epoch *first, *last;

	int r = segment_list_update(&reader->list, &reader->directory, err);
	if (r < 0)
		return r;
	segment_list_ends(&reader->list, &first, &last);
	if (!first)
		return error_set(
			err, ENODATA,
			"the log in %s is cut short or damaged before its first event; see 'mmapctl verify'",
			reader->directory.name);
	*ret_since = first->since;
	*ret_until = last->until;
	return 0;
}

bool log_reader_is_sealed(const struct log_reader *reader)
{
	return segment_list_is_sealed(&reader->list);
}

bool log_reader_has_writer(const struct log_reader *reader)
{
	return log_directory_has_writer(&reader->directory);
}

uint64_t log_reader_late_gaps_until(const struct log_reader *reader, const struct log_time *at)
{
	uint64_t until = 0;

	for (size_t i = 0; i < reader->list.segments.n; i++) {
		const struct segment_index *index = &reader->list.segments.items[i].index;

		until = MAX(until, segment_index_late_gaps_until(index, at));
	}
	return until;
}

int log_reader_summary(struct log_reader *reader, struct log_summary *ret, struct mmapd_error *err)
{
	int r = segment_list_update(&reader->list, &reader->directory, err);

	return r < 0 ? r : segment_list_summarize(&reader->list, &reader->directory, ret, err);
}

/* Whether @epoch's checkpoint is damaged, and replaying the epoch @before can stand in for it. */
static int needs_checkpoint_fallback(struct log_reader *reader, const struct log_epoch *epoch,
				     const struct log_epoch *before, struct mmapd_error *err)
{
	_cleanup_(segment_close) struct segment segment = SEGMENT_CLOSED;
	_cleanup_(buffer_done) struct buffer scratch = { 0 };

	if (epoch->since.monotonic - before->until.monotonic > 1)
		return 0;
	int r = segment_open(&segment, &reader->directory, epoch->position.segment, err);
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	r = segment_check_checkpoint(&segment, epoch->position.offset, &scratch, err);
	return r < 0 ? r : !r;
}

int log_reader_seek(struct log_reader *reader, struct log_position position,
		    struct mmapd_error *err)
{
	const struct segment_list *list = &reader->list;
	const struct log_epoch *first, *last, *epoch, *before;

	segment_list_ends(list, &first, &last);
	if (!last || position.segment > last->position.segment) {
		int r = segment_list_update(&reader->list, &reader->directory, err);
		if (r < 0)
			return r;
		if (position.segment > list->segments.items[list->segments.n - 1].sequence)
			return error_set(err, ERANGE, "%s has no segment %s; was it replaced?",
					 reader->directory.name,
					 segment_name(position.segment).text);
	}
	segment_list_find(list, position, &epoch, &before);
	int r = before ? needs_checkpoint_fallback(reader, epoch, before, err) : 0;
	if (r < 0)
		return r;

	reader->at = (struct progress){ 0 };
	if (r > 0) {
		reader->at.goal = *epoch;
		epoch = before;
		position = before->position;
	}
	walk_seek(&reader->walk, position);
	reader->epoch = position;
	if (epoch) { /* In case the checkpoint that would tell is damaged. */
		reader->at.reached = epoch->since;
		memcpy(reader->boot, epoch->since.boot, BOOT_ID_SIZE);
	}
	return 0;
}

static bool is_falling_back(const struct log_reader *reader)
{
	const struct log_position goal = reader->at.goal.position;

	return goal.segment > 0 && position_compare(reader->walk.next, goal) <= 0;
}

struct log_position log_reader_epoch(const struct log_reader *reader)
{
	const struct log_position goal = reader->at.goal.position;

	return position_compare(reader->epoch, goal) < 0 ? goal : reader->epoch;
}

struct log_time log_reader_reached(const struct log_reader *reader)
{
	return is_falling_back(reader) ? reader->at.goal.since : reader->at.reached;
}

bool log_reader_may_have_gap(const struct log_reader *reader, uint64_t until)
{
	const struct progress *at = &reader->at;
	_cleanup_(walk_done) struct block_walk walk;
	struct log_damage damage;
	struct block block;
	int step;

	walk_init(&walk, &reader->directory);
	if (!at->in_block || at->loss.happened || at->n_taken < at->n_queued)
		return true;
	walk_seek(&walk, reader->block.position);
	while ((step = walk_next(&walk, &block, &damage, NULL)) == WALK_BLOCK &&
	       block.since <= until)
		if (block.kind != BLOCK_SEAL && block.counts.gaps > 0)
			return true;
	return step != WALK_BLOCK && step != WALK_END;
}

static void make(struct progress *at, enum log_item item, struct event event)
{
	at->queue[at->n_queued++] = (struct made_item){ item, event };
}

static void note_loss(struct progress *at, uint8_t cause, uint64_t events)
{
	if (!at->loss.happened || at->loss.told)
		at->loss = (struct loss){ .happened = true, .cause = cause };
	at->loss.events += events;
	at->in_step = false;
}

static void make_gap(struct progress *at, uint8_t cause, uint64_t lost, struct log_time until)
{
	uint64_t since = at->reached.monotonic;

	/* The caller's clock is of the boot that it has reached. */
	if (memcmp(until.boot, at->reached.boot, BOOT_ID_SIZE) != 0)
		until.monotonic = since + saturating_sub(until.wall, at->reached.wall);
	make(at, LOG_EVENT,
	     (struct event){ .time = since,
			     .type = EVENT_GAP,
			     .gap = { since, MAX(since, until.monotonic), lost, cause } });
}

/* Stands in for a clock event that was among the lost. */
static void mend_clock(struct progress *at, enum log_item item, struct log_time now)
{
	if (at->has_clock && at->clock.realtime - at->clock_time == now.wall - now.monotonic)
		return;
	at->clock = (struct event_clock){ now.wall,
					  now.monotonic + (at->clock.boottime - at->clock_time) };
	at->clock_time = now.monotonic;
	at->has_clock = true;
	make(at, item,
	     (struct event){ .time = now.monotonic,
			     .type = EVENT_CLOCK,
			     .synthesized = true,
			     .clock = at->clock });
}

/* Tells what was lost before @next, the start of a sound block. */
static void tell_loss(struct progress *at, struct log_time next, bool starts_epoch)
{
	if (!at->begun && at->reached.wall == 0)
		at->reached = next;
	if (!at->begun && !starts_epoch) {
		make(at, LOG_CHECKPOINT, (struct event){ 0 });
		at->begun = true;
	}
	if (!starts_epoch)
		mend_clock(at, at->has_clock ? LOG_EVENT : LOG_CHECKPOINT_EVENT, next);
	if (!at->loss.told || next.monotonic != at->reached.monotonic)
		make_gap(at, at->loss.cause, at->loss.told ? 0 : at->loss.events, next);
	at->loss = (struct loss){ 0 };
}

/* Tells why the checkpoint at hand, of @since, continues nothing. */
static void tell_pause(struct log_reader *reader, struct log_time since)
{
	const struct block *block = &reader->block;
	const struct log_epoch *first, *last;
	struct progress *at = &reader->at;

	if (!at->begun) {
		/* It lies before what was sought, unless the whole log begins with a loss. */
		segment_list_ends(&reader->list, &first, &last);
		if (!block->counts.gaps || !first ||
		    position_compare(first->position, block->position) != 0)
			return;
		at->reached = since;
	}
	make_gap(at, block->counts.gaps ? GAP_DISK : GAP_RESTART, block->counts.lost, since);
}

static int start_decoding(struct log_reader *reader, struct mmapd_error *err)
{
	const struct block *block = &reader->block;
	struct progress *at = &reader->at;

	if (block_starts_epoch(block)) {
		make(at, LOG_CHECKPOINT, (struct event){ 0 });
		reader->epoch = block->position;
		at->reached = block_time(block, reader->boot, block->since);
		at->begun = at->in_step = true;
		at->has_clock = false;
	}
	int r = decoder_start_block(reader->decoder, block, reader->payload.data);
	if (r == -ENOMEM)
		return error_no_memory(err);
	if (r < 0)
		note_loss(at, GAP_DAMAGE, 0);
	at->in_block = r == 0;
	return 0;
}

/* Whether the caller can do without @block. If so, this takes note of it. */
static bool pass_over(struct log_reader *reader, const struct block *block)
{
	struct progress *at = &reader->at;

	if (block->kind == BLOCK_EVENTS)
		return false;
	if (block->kind != BLOCK_CHECKPOINT)
		return true;
	if (block_starts_epoch(block)) {
		memcpy(reader->boot, block->boot, BOOT_ID_SIZE);
		if (!at->in_step || block->continues != at->reached.monotonic)
			return false;
		reader->epoch = block->position;
		at->describing = false;
	} else if (at->describing || !at->begun) {
		return false;
	}
	if (block_ends_checkpoint(block) && !at->loss.happened)
		at->reached = block_time(block, reader->boot, block->until);
	return true;
}

static int take_block(struct log_reader *reader, struct mmapd_error *err)
{
	const struct block *block = &reader->block;
	struct progress *at = &reader->at;

	if (pass_over(reader, block)) {
		if (block->kind == BLOCK_SEAL)
			at->loss.end = block_time(block, reader->boot, block->until);
		return 0;
	}
	int r = segment_payload(&reader->walk.segment, block, &reader->payload, err);
	if (r < 0)
		return r;

	struct log_time since = block_time(block, reader->boot, block->since);
	if (r != PARSE_SOUND) {
		if (!at->begun)
			at->reached = at->reached.wall ? at->reached : since;
		note_loss(at, GAP_DAMAGE, block->kind == BLOCK_EVENTS ? block->counts.events : 0);
		at->loss.end = block_time(block, reader->boot, block->until);
		return 0;
	}
	if (!at->begun && !block_starts_epoch(block))
		note_loss(at, GAP_DAMAGE, 0);
	if (at->loss.happened)
		tell_loss(at, since, block_starts_epoch(block));
	if (block_starts_epoch(block) && block->continues == 0)
		tell_pause(reader, since);
	at->describing = block->kind == BLOCK_CHECKPOINT;
	at->held = true;
	return 0;
}

/* Returns 1 if there may be more to deliver, and 0 at the end of the log. */
static int advance(struct log_reader *reader, struct mmapd_error *err)
{
	struct progress *at = &reader->at;
	struct log_damage damage;

	int r = walk_next(&reader->walk, &reader->block, &damage, err);
	if (r == WALK_BLOCK) {
		r = take_block(reader, err);
		return r < 0 ? r : 1;
	}
	if (r == WALK_DAMAGE || r == WALK_VACUUMED)
		note_loss(at, r == WALK_DAMAGE ? GAP_DAMAGE : GAP_VACUUMED, 0);
	if (r != WALK_END)
		return r < 0 ? r : 1;
	if (!at->loss.happened || at->loss.told)
		return 0;

	struct log_time end = at->loss.end.wall ? at->loss.end : at->reached;
	tell_loss(at, end, false);
	at->reached = end;
	at->loss = (struct loss){ .happened = true, .told = true, .cause = GAP_DAMAGE };
	return 1;
}

/* Returns an enum log_item; LOG_END at the end of the block. */
static int next_in_block(struct log_reader *reader, const struct event **ret,
			 struct mmapd_error *err)
{
	const struct block *block = &reader->block;
	struct progress *at = &reader->at;

	int r = decoder_next(reader->decoder, ret);
	if (r > 0) {
		if ((*ret)->type == EVENT_CLOCK) {
			at->has_clock = true;
			at->clock_time = (*ret)->time;
			at->clock = (*ret)->clock;
		}
		return block->kind == BLOCK_EVENTS && !is_falling_back(reader)
			       ? LOG_EVENT
			       : LOG_CHECKPOINT_EVENT;
	}
	at->in_block = false;
	if (r == 0)
		at->reached = block_time(block, reader->boot, block->until);
	else
		note_loss(at, GAP_DAMAGE, 0);
	return r == -ENOMEM ? error_no_memory(err) : LOG_END;
}

int log_reader_next(struct log_reader *reader, const struct event **ret, struct mmapd_error *err)
{
	struct progress *at = &reader->at;

	for (;;) {
		int r;

		if (at->n_taken < at->n_queued) {
			const struct made_item *made = &at->queue[at->n_taken++];

			*ret = &made->event;
			if (made->item != LOG_EVENT || !is_falling_back(reader))
				return (int)made->item;
			if (at->begun)
				return LOG_CHECKPOINT_EVENT;
			continue; /* A gap before the earlier checkpoint does not affect the goal.
				   */
		}
		at->n_taken = at->n_queued = 0;
		if (at->in_block) {
			r = next_in_block(reader, ret, err);
			if (r != LOG_END)
				return r;
		} else if (at->held) {
			at->held = false;
			r = start_decoding(reader, err);
		} else {
			r = advance(reader, err);
			if (r == 0)
				return LOG_END;
		}
		if (r < 0) {
			/* If the caller goes on, it must hear of the block that this has cost. */
			note_loss(at, GAP_DAMAGE, 0);
			return r;
		}
	}
}
