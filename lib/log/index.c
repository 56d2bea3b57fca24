#include "log/index.h"

#define SEAL_ENTRY_SIZE (5 * sizeof(uint64_t) + BOOT_ID_SIZE)

/* From this many on, the last entry of an epoch grows to cover what follows. */
#define LATE_ENTRIES_MAX 4096

void segment_index_done(struct segment_index *index)
{
	free(index->epochs.items);
	free(index->late.items);
	*index = (struct segment_index){ 0 };
}

static int add_late_gaps(struct segment_index *index, const struct block *block)
{
	struct late_gaps late = { index->epochs.n - 1, block->until - block->reach, block->until };

	for (; index->late.n > 0; index->late.n--) {
		const struct late_gaps *last = &index->late.items[index->late.n - 1];

		if (last->epoch != late.epoch ||
		    (last->since < late.since && index->late.n < LATE_ENTRIES_MAX))
			break;
		late.since = MIN(late.since, last->since);
	}
	return array_push(&index->late, late);
}

uint64_t segment_index_late_gaps_until(const struct segment_index *index, const struct log_time *at)
{
	uint64_t until = 0;

	for (size_t i = 0; i < index->late.n; i++) {
		const struct late_gaps *late = &index->late.items[i];

		if (late->since <= at->monotonic && late->until >= at->monotonic &&
		    memcmp(index->epochs.items[late->epoch].since.boot, at->boot, BOOT_ID_SIZE) ==
			    0)
			until = MAX(until, late->until);
	}
	return until;
}

int segment_index_add(struct segment_index *index, const struct block *block)
{
	const uint8_t *boot = index->begun.since.boot;
	bool lacks_start = index->epochs.n == 0 && block->kind == BLOCK_EVENTS;
	bool began = index->begun.position.offset > 0;

	if (block_starts_epoch(block)) {
		index->begun.position = block->position;
		index->begun.since = block_time(block, block->boot, block->since);
		began = true;
	} else if (lacks_start && !began) {
		/* The first checkpoint is damaged. What follows it must still be found. */
		index->begun.position.segment = block->position.segment;
		index->begun.position.offset = SEGMENT_HEADER_SIZE;
		index->begun.since = block_time(block, boot, block->since);
	}
	if (lacks_start || (began && block_ends_checkpoint(block))) {
		if (array_push(&index->epochs, index->begun) < 0)
			return -ENOMEM;
		index->begun.position.offset = 0;
	}
	if (block->kind == BLOCK_EVENTS || (began && block_ends_checkpoint(block)))
		index->epochs.items[index->epochs.n - 1].until =
			block_time(block, boot, block->until);
	if (block->kind == BLOCK_EVENTS && block->reach && add_late_gaps(index, block) < 0)
		return -ENOMEM;
	log_counts_add_block(&index->counts, block);
	index->sealed = block->kind == BLOCK_SEAL;
	index->end = block_end(block);
	return 0;
}

void segment_index_put_seal(const struct segment_index *index, struct log_position position,
			    struct buffer *out)
{
	_cleanup_(buffer_done) struct buffer payload = { 0 };

	buffer_put_varint(&payload, index->epochs.n);
	for (size_t i = 0; i < index->epochs.n; i++) {
		const struct log_epoch *epoch = &index->epochs.items[i];

		buffer_put_le(&payload, epoch->position.offset, 8);
		buffer_put_le(&payload, epoch->since.monotonic, 8);
		buffer_put_le(&payload, epoch->since.wall, 8);
		buffer_put_le(&payload, epoch->until.monotonic, 8);
		buffer_put_le(&payload, epoch->until.wall, 8);
		buffer_append(&payload, epoch->since.boot, BOOT_ID_SIZE);
	}
	buffer_put_varint(&payload, index->late.n);
	for (size_t i = 0; i < index->late.n; i++) {
		buffer_put_varint(&payload, index->late.items[i].epoch);
		buffer_put_varint(&payload, index->late.items[i].since);
		buffer_put_varint(&payload, index->late.items[i].until);
	}
	buffer_put_le(&payload, position.offset, 8);
	out->failed |= payload.failed;

	const struct log_time *until = &index->epochs.items[index->epochs.n - 1].until;
	struct block seal = {
		.kind = BLOCK_SEAL,
		.size = payload.size,
		.raw_size = payload.size,
		.scope = position.offset,
		.since = until->monotonic,
		.until = until->monotonic,
		.wall = until->wall,
		.counts = index->counts,
		.checksum = log_checksum(payload.data, payload.size, 0),
		.position = position,
	};
	block_header_put(out, &seal);
	buffer_append(out, payload.data, payload.size);
}

/* A seal may end before this list. */
static int read_late_gaps(struct segment_index *index, struct cursor in)
{
	index->late.n = 0;
	for (uint64_t n = cursor_varint(&in); n > 0 && !in.failed; n--) {
		struct late_gaps late;

		late.epoch = cursor_varint(&in);
		late.since = cursor_varint(&in);
		late.until = cursor_varint(&in);
		if (late.epoch < index->epochs.n && array_push(&index->late, late) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Returns 1, or 0 if there is no seal to go by. */
static int read_seal(struct segment_index *index, struct segment *segment, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer payload = { 0 };
	struct block seal;

	int r = segment_seal(segment, &seal, &payload, err);
	if (r <= 0)
		return r;
	struct cursor in =
		cursor_over(payload.data, saturating_sub(payload.size, sizeof(uint64_t)));
	uint64_t n = cursor_varint(&in);
	if (n == 0 || n > cursor_left(&in) / SEAL_ENTRY_SIZE)
		return 0;
	if (array_reserve(&index->epochs, n) < 0)
		return error_no_memory(err);

	for (index->epochs.n = 0; index->epochs.n < n;) {
		struct log_epoch *epoch = &index->epochs.items[index->epochs.n++];

		epoch->position = (struct log_position){ segment->sequence, cursor_u64(&in) };
		epoch->since.monotonic = cursor_u64(&in);
		epoch->since.wall = cursor_u64(&in);
		epoch->until.monotonic = cursor_u64(&in);
		epoch->until.wall = cursor_u64(&in);
		cursor_copy(&in, epoch->since.boot, BOOT_ID_SIZE);
		memcpy(epoch->until.boot, epoch->since.boot, BOOT_ID_SIZE);
	}
	if (read_late_gaps(index, in) < 0)
		return error_no_memory(err);
	index->counts = seal.counts;
	index->end = block_end(&seal);
	index->sealed = true;
	return 1;
}

int segment_index_update(struct segment_index *index, struct segment *segment,
			 struct mmapd_error *err)
{
	int r = index->sealed ? 1 : read_seal(index, segment, err);
	if (r != 0)
		return MIN(r, 0);

	index->end = MAX(index->end, SEGMENT_HEADER_SIZE);
	while (!index->sealed) {
		struct block block;

		r = segment_block(segment, index->end, &block, err);
		if (r == PARSE_SHORT)
			break;
		if (r == PARSE_SOUND) {
			r = segment_index_add(index, &block) < 0 ? error_no_memory(err) : 0;
		} else if (r == PARSE_DAMAGED) {
			index->damaged++;
			index->begun.position.offset = 0;
			r = segment_skip_damage(segment, &index->end, err);
		}
		if (r < 0)
			return r;
	}
	return 0;
}
