/*
 * Blocks are put together in memory. A checkpoint goes to the disk in one write with the block
 * after it, which tells its wall time; so a segment is never seen without both.
 */
#include "log/writer.h"

#include "log/codec.h"
#include "log/reader.h"
#include "log/segment-writer.h"

/* An epoch lasts this many events, and at least twice as many as its checkpoint has. */
#define EPOCH_EVENTS 262144
#define CLOCK_STEP MSEC
#define RETRY_INTERVAL SECOND
/* Each retry encodes a checkpoint. The pause grows with that, to keep it near 1% of a core. */
#define RETRY_PAUSE_PER_EVENT (20 * USEC)

/* A block that is encoded, but has no place yet. */
struct pending {
	struct block block;
	bool starts_scope;
};

struct log_writer {
	const struct model *model;
	struct segment_writer segments;
	struct segment_index index; /* Of the open segment. */
	struct event_encoder encoder;
	ARRAY(struct pending) pending;
	struct buffer payloads, bytes;

	bool in_epoch, in_scope;
	bool awaits_clock; /* The epoch began with a recording, so @wall_offset is to come. */
	bool continues;	   /* The log so far leads to the model, with nothing lost. */
	uint64_t wall_offset;
	uint64_t since;	  /* Of the block being encoded. */
	uint64_t after;	  /* Just after the last event. */
	uint64_t written; /* The end of the last block on the disk, or 0. */
	uint64_t scope;	  /* Where the current one began. */
	uint64_t epoch_events, checkpoint_events;
	uint64_t segment_since, segment_base; /* Its time, and the end of its first checkpoint. */

	int error;
	uint64_t retry_at;
	uint64_t unwritten; /* Events since the last block on the disk. */
	uint64_t lost, lost_in_all, gaps;
};

int log_writer_open(int dir_fd, const char *dir_name, const struct log_limits *limits,
		    const struct model *model, struct log_writer **ret, struct mmapd_error *err)
{
	struct log_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory(err);

	int r = segment_writer_open(&writer->segments, dir_fd, dir_name, err);
	if (r < 0) {
		log_writer_free(writer);
		return r;
	}
	writer->model = model;
	writer->segments.limits = *limits;
	*ret = writer;
	return 0;
}

static void drop_buffers(struct log_writer *writer)
{
	encoder_done(&writer->encoder);
	buffer_done(&writer->payloads);
	buffer_done(&writer->bytes);
	writer->pending.n = 0;
}

void log_writer_free(struct log_writer *writer)
{
	if (!writer)
		return;
	drop_buffers(writer);
	free(writer->pending.items);
	segment_index_done(&writer->index);
	segment_writer_done(&writer->segments);
	free(writer);
}

static int replay_last_epoch(struct log_reader *reader, struct model *model,
			     struct mmapd_error *err)
{
	const struct log_epoch *epochs;
	const struct event *event;
	size_t n;

	int r = log_reader_epochs(reader, &epochs, &n, err);
	if (r == 0 && n > 0)
		r = log_reader_seek(reader, epochs[n - 1].position, err);
	if (r < 0)
		return r;
	while ((r = log_reader_next(reader, &event, err)) > LOG_END) {
		if (r == LOG_CHECKPOINT)
			model_done(model);
		else if ((r == LOG_CHECKPOINT_EVENT ? model_restore(model, event)
						    : model_apply(model, event)) < 0)
			return error_no_memory(err);
	}
	return r;
}

int log_writer_recover(struct log_writer *writer, struct pool *pool, struct model *model,
		       uint64_t *ret_until, struct mmapd_error *err)
{
	const struct log_directory *directory = &writer->segments.directory;
	_cleanup_(log_reader_freep) struct log_reader *reader = NULL;

	*ret_until = 0;
	int r = log_reader_open_at(directory->fd, directory->name, pool, &reader, err);
	if (r == 0)
		r = replay_last_epoch(reader, model, err);
	if (r < 0)
		return r == -ENODATA ? 0 : r;
	if (!model->has_recording) {
		/* Damage took it, so there is no telling which boot the processes were of. */
		model_done(model);
		return 0;
	}
	*ret_until = writer->written = log_reader_reached(reader).monotonic;
	writer->continues = model == writer->model;
	return 0;
}

static void close_segment(struct log_writer *writer, bool sealed)
{
	segment_writer_close_segment(&writer->segments, sealed);
	segment_index_done(&writer->index);
	writer->in_epoch = false;
}

static void count_as_lost(struct log_writer *writer, uint64_t events)
{
	writer->lost += events;
	writer->lost_in_all += events;
}

/* Passes success through. Returns a failure only if it is for want of memory. */
static int settle(struct log_writer *writer, int result, uint64_t now)
{
	if (result >= 0)
		return 0;
	drop_buffers(writer);
	close_segment(writer, false);
	count_as_lost(writer, writer->unwritten);
	writer->unwritten = 0;
	writer->gaps += !writer->error;
	writer->error = -result;
	writer->continues = false;
	writer->retry_at =
		now + MAX(RETRY_INTERVAL, writer->checkpoint_events * RETRY_PAUSE_PER_EVENT);
	return result == -ENOMEM ? result : 0;
}

static int end_block(struct log_writer *writer, struct block block)
{
	block.since = writer->since;
	int r = encoder_end_block(&writer->encoder, &block, &writer->payloads);
	if (r == 0)
		r = array_push(&writer->pending, (struct pending){ block, !writer->in_scope });
	writer->since = block.until;
	writer->in_scope =
		!encoder_scope_is_full(&writer->encoder) && !block_ends_checkpoint(&block);
	if (!writer->in_scope)
		encoder_new_scope(&writer->encoder);
	return r;
}

static int end_checkpoint_block(struct log_writer *writer, unsigned flags)
{
	flags |= writer->pending.n == 0 ? CHECKPOINT_FIRST : 0;
	return end_block(
		writer,
		(struct block){ .kind = BLOCK_CHECKPOINT, .flags = flags, .until = writer->since });
}

static int take_description(void *context, const struct event *event)
{
	struct log_writer *writer = context;
	int r = encoder_block_is_full(&writer->encoder) ? end_checkpoint_block(writer, 0) : 0;

	writer->checkpoint_events++;
	return r < 0 ? r : encoder_put(&writer->encoder, writer->since, event);
}

/* @next is the event that it comes before, or NULL. */
static int begin_epoch(struct log_writer *writer, uint64_t since, const struct event *next)
{
	const struct model *model = writer->model;
	const struct recording *recording =
		next && next->type == EVENT_RECORDING ? next->recording : NULL;

	encoder_new_scope(&writer->encoder);
	writer->in_scope = false;
	writer->in_epoch = true;
	writer->since = since;
	writer->epoch_events = writer->checkpoint_events = 0;
	writer->wall_offset = model_wall_time(model, 0);
	writer->awaits_clock = recording || !model->clock.realtime;

	int r = next && model_is_new_boot(model, next)
			? 0
			: model_describe(model, since,
					 (struct event_sink){ take_description, writer });
	if (r == 0)
		r = end_checkpoint_block(writer, CHECKPOINT_LAST);
	if (r < 0)
		return r;

	struct block *first = &writer->pending.items[0].block;
	memcpy(first->boot, (recording ? recording : &model->recording)->boot, BOOT_ID_SIZE);
	first->continues = writer->continues ? writer->written : 0;
	first->counts.gaps = writer->error != 0;
	first->counts.lost = writer->lost;
	return 0;
}

static int write_pending(struct log_writer *writer)
{
	struct segment_writer *segments = &writer->segments;
	struct buffer *out = &writer->bytes;
	bool opens = segments->fd < 0;
	size_t taken = 0;

	out->size = 0;
	if (opens)
		segment_header_put(out, &(struct segment_header){
						.version = LOG_VERSION,
						.sequence = segments->end.segment,
						.previous_end = segments->previous_end,
					});
	for (size_t i = 0; i < writer->pending.n; i++) {
		struct block *block = &writer->pending.items[i].block;
		size_t start = out->size;

		block->position = segments->end;
		block->position.offset += start;
		if (writer->pending.items[i].starts_scope)
			writer->scope = block->position.offset;
		block->scope = writer->scope;
		block->wall = block->until + writer->wall_offset;
		block_header_put(out, block);
		block->header_size = out->size - start;
		if (block->size > 0)
			buffer_append(out, writer->payloads.data + taken, block->size);
		taken += block->size;
		if (segment_index_add(&writer->index, block) < 0)
			return -ENOMEM;
		if (opens && block_ends_checkpoint(block)) {
			writer->segment_since = block->since;
			writer->segment_base = block_end(block);
		}
	}
	writer->pending.n = writer->payloads.size = 0;

	int r = segment_writer_write(segments, out);
	if (out->size > MIB) { /* A large checkpoint is rare, and its room not worth keeping. */
		buffer_done(out);
		buffer_done(&writer->payloads);
	}
	return r;
}

static void seal(struct log_writer *writer)
{
	if (writer->segments.fd < 0)
		return;
	writer->bytes.size = 0;
	segment_index_put_seal(&writer->index, writer->segments.end, &writer->bytes);
	/* A missing seal loses no event. If the disk is at fault, the next write will tell. */
	close_segment(writer, segment_writer_write(&writer->segments, &writer->bytes) == 0);
	buffer_done(&writer->bytes);
}

/* A limit of 0 is none. */
static uint64_t tighter(uint64_t a, uint64_t b)
{
	return MIN(a ? a : UINT64_MAX, b ? b : UINT64_MAX);
}

/* Retention removes whole segments, so each must be a small part of what may be kept. */
static uint64_t rotate_size(const struct log_writer *writer)
{
	return tighter(writer->segments.limits.rotate_size,
		       segment_writer_capacity(&writer->segments) / 4);
}

static bool is_rotation_due(const struct log_writer *writer)
{
	const struct log_limits *limits = &writer->segments.limits;

	return writer->segments.end.offset - writer->segment_base >= rotate_size(writer) ||
	       writer->written - writer->segment_since >=
		       tighter(limits->rotate_interval, limits->max_age / 2);
}

static int write_block(struct log_writer *writer, uint64_t until)
{
	int r = end_block(
		writer, (struct block){ .kind = BLOCK_EVENTS, .until = MAX(until, writer->since) });
	if (r == 0)
		r = write_pending(writer);
	if (r < 0)
		return r;
	writer->written = writer->since;
	writer->unwritten = writer->lost = 0;
	writer->error = 0;
	writer->continues = true;
	if (is_rotation_due(writer))
		seal(writer);
	return 0;
}

/* Where an epoch that begins now does: after every event before it, and with no hole. */
static uint64_t epoch_start(const struct log_writer *writer, uint64_t now)
{
	bool running = writer->continues && writer->after > 0;

	return MAX(running ? writer->written : now, writer->after);
}

/* At a small rotation size, blocks are small too, so that a segment ends near where it should. */
static bool is_block_due(const struct log_writer *writer)
{
	uint64_t events = writer->encoder.counts.events;

	return encoder_block_is_full(&writer->encoder) ||
	       (events % 64 == 0 && events * 32 >= rotate_size(writer));
}

static bool is_clock_step(const struct log_writer *writer, const struct event *event)
{
	uint64_t change = event->clock.realtime - event->time - writer->wall_offset;

	return !writer->awaits_clock && change + CLOCK_STEP > 2 * CLOCK_STEP;
}

/* Ends the block or the epoch if it is due, and begins an epoch if there is none. */
static int prepare_for(struct log_writer *writer, const struct event *event)
{
	bool new_boot = event->type == EVENT_RECORDING && model_is_new_boot(writer->model, event);
	bool epoch_due = new_boot ||
			 writer->epoch_events >= MAX(EPOCH_EVENTS, 2 * writer->checkpoint_events);
	int r = 0;

	if (writer->in_epoch && (epoch_due || is_block_due(writer)))
		r = write_block(writer, saturating_sub(writer->after, 1));
	if (new_boot)
		writer->after = 0;
	if (r == 0 && (epoch_due || !writer->in_epoch))
		r = begin_epoch(writer, epoch_start(writer, event->time), event);
	return r;
}

int log_writer_append(struct log_writer *writer, const struct event *event)
{
	int r = writer->error ? 0 : prepare_for(writer, event);

	writer->after = event->time + 1;
	if (writer->error) {
		count_as_lost(writer, 1);
		return 0;
	}
	writer->unwritten++;
	writer->epoch_events++;
	if (r == 0)
		r = encoder_put(&writer->encoder, writer->since, event);
	if (r < 0 || event->type != EVENT_CLOCK)
		return settle(writer, r, event->time);

	/* Wall time runs evenly through an epoch, so that a reader can seek by it. */
	if (is_clock_step(writer, event)) {
		r = write_block(writer, event->time);
		writer->in_epoch = false;
	}
	writer->wall_offset = event->clock.realtime - event->time;
	writer->awaits_clock = false;
	return settle(writer, r, event->time);
}

int log_writer_flush(struct log_writer *writer, uint64_t until)
{
	if (!writer->model->has_recording || (writer->error && until < writer->retry_at))
		return 0;

	int r = writer->in_epoch ? 0 : begin_epoch(writer, epoch_start(writer, until), NULL);
	return settle(writer, r < 0 ? r : write_block(writer, until), until);
}

int log_writer_rotate(struct log_writer *writer, uint64_t until)
{
	writer->retry_at = 0;
	int r = log_writer_flush(writer, until);

	seal(writer);
	return r;
}

void log_writer_set_limits(struct log_writer *writer, const struct log_limits *limits)
{
	writer->segments.limits = *limits;
	/* Under a lower limit, the open segment alone may leave no room for what is pending. */
	if (writer->segments.fd >= 0 && is_rotation_due(writer)) {
		writer->segments.limits.max_size = 0;
		if (writer->in_epoch)
			settle(writer, write_block(writer, saturating_sub(writer->after, 1)),
			       writer->after);
		seal(writer);
		writer->segments.limits = *limits;
	}
}

struct log_writer_stats log_writer_stats(const struct log_writer *writer)
{
	const struct segment_writer *segments = &writer->segments;

	return (struct log_writer_stats){
		.bytes = segments->closed_bytes + segments->end.offset + segments->store_bytes,
		.events_dropped = writer->lost_in_all,
		.gaps = writer->gaps,
		.write_error = writer->error,
	};
}
