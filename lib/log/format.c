#include "log/format.h"

#include <xxhash.h>

#define SEGMENT_CHECKED_SIZE (SEGMENT_HEADER_SIZE - 4)

uint32_t log_checksum(const void *data, size_t size, uint64_t seed)
{
	return (uint32_t)XXH3_64bits_withSeed(data, size, seed);
}

static bool starts_like(struct cursor in, const char *magic, size_t size)
{
	size = MIN(size, cursor_left(&in));
	return size == 0 || memcmp(in.at, magic, size) == 0;
}

void segment_header_put(struct buffer *out, const struct segment_header *header)
{
	size_t start = out->size;

	buffer_append(out, SEGMENT_MAGIC, SEGMENT_MAGIC_SIZE);
	buffer_put_le(out, header->version, 4);
	buffer_put_le(out, header->compatible, 4);
	buffer_put_le(out, header->incompatible, 4);
	buffer_put_le(out, header->sequence, 8);
	buffer_put_le(out, header->previous_end, 8);
	if (!out->failed)
		buffer_put_le(out, log_checksum(out->data + start, SEGMENT_CHECKED_SIZE, 0), 4);
}

enum parse_result segment_header_parse(struct cursor in, struct segment_header *ret)
{
	const uint8_t *start = in.at;
	struct segment_header header;

	if (!starts_like(in, SEGMENT_MAGIC, SEGMENT_MAGIC_SIZE))
		return PARSE_DAMAGED;
	if (cursor_left(&in) < SEGMENT_HEADER_SIZE)
		return PARSE_SHORT;
	cursor_take(&in, SEGMENT_MAGIC_SIZE);
	header.version = cursor_u32(&in);
	header.compatible = cursor_u32(&in);
	header.incompatible = cursor_u32(&in);
	header.sequence = cursor_u64(&in);
	header.previous_end = cursor_u64(&in);
	if (cursor_u32(&in) != log_checksum(start, SEGMENT_CHECKED_SIZE, 0))
		return PARSE_DAMAGED;
	*ret = header;
	return PARSE_SOUND;
}

uint32_t block_header_checksum(const uint8_t *header, size_t size, struct log_position position)
{
	return log_checksum(header + BLOCK_PREFIX_SIZE, size - BLOCK_PREFIX_SIZE,
			    (position.segment << 40) + position.offset);
}

void block_header_put(struct buffer *out, const struct block *block)
{
	const uint64_t fields[] = {
		block->kind,
		block->flags,
		block->size,
		block->raw_size,
		block->position.offset - block->scope,
		block->until,
		block->until - block->since,
		block->wall,
		block->counts.events,
		block->counts.gaps,
		block->counts.lost,
	};
	size_t start = out->size;

	buffer_append(out, BLOCK_MARKER, BLOCK_MARKER_SIZE);
	buffer_put_le(out, 0, BLOCK_PREFIX_SIZE - BLOCK_MARKER_SIZE);
	buffer_put_le(out, block->checksum, 4);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		buffer_put_varint(out, fields[i]);
	if (block_starts_epoch(block)) {
		buffer_append(out, block->boot, BOOT_ID_SIZE);
		buffer_put_varint(out, block->continues);
	}
	if (block->reach)
		buffer_put_varint(out, block->reach);
	if (out->failed)
		return;

	uint8_t *header = out->data + start;
	size_t size = out->size - start;
	uint32_t checksum = block_header_checksum(header, size, block->position);

	header[BLOCK_MARKER_SIZE] = (uint8_t)size;
	header[BLOCK_MARKER_SIZE + 1] = (uint8_t)~size;
	memcpy(header + BLOCK_MARKER_SIZE + 2, &checksum, sizeof(checksum));
}

static bool parse_fields(struct cursor in, struct block *block)
{
	block->checksum = cursor_u32(&in);
	block->kind = cursor_varint(&in);
	block->flags = cursor_varint(&in);
	block->size = cursor_varint(&in);
	block->raw_size = cursor_varint(&in);
	block->scope = block->position.offset - cursor_varint(&in);
	block->until = cursor_varint(&in);
	block->since = block->until - cursor_varint(&in);
	block->wall = cursor_varint(&in);
	block->counts.events = cursor_varint(&in);
	block->counts.gaps = cursor_varint(&in);
	block->counts.lost = cursor_varint(&in);
	if (block_starts_epoch(block)) {
		cursor_copy(&in, block->boot, BOOT_ID_SIZE);
		block->continues = cursor_varint(&in);
	}
	if (cursor_left(&in) > 0)
		block->reach = cursor_varint(&in);
	return !in.failed && block->size <= block->raw_size && block->raw_size <= BLOCK_SIZE_MAX;
}

enum parse_result block_header_parse(struct cursor in, struct log_position position,
				     struct block *ret)
{
	const uint8_t *header = in.at;
	size_t available = cursor_left(&in);

	if (!starts_like(in, BLOCK_MARKER, BLOCK_MARKER_SIZE))
		return PARSE_DAMAGED;
	if (!header || available < BLOCK_PREFIX_SIZE)
		return PARSE_SHORT;

	/* Without the complement, a flipped bit in the size could pass for a block cut short. */
	cursor_take(&in, BLOCK_MARKER_SIZE);
	size_t size = cursor_byte(&in);
	if (size + cursor_byte(&in) != UINT8_MAX || size < BLOCK_PREFIX_SIZE)
		return PARSE_DAMAGED;
	if (available < size)
		return PARSE_SHORT;
	if (cursor_u32(&in) != block_header_checksum(header, size, position))
		return PARSE_DAMAGED;

	struct block block = { .position = position, .header_size = size };
	if (!parse_fields(cursor_over(header + BLOCK_PREFIX_SIZE, size - BLOCK_PREFIX_SIZE),
			  &block))
		return PARSE_DAMAGED;
	*ret = block;
	return PARSE_SOUND;
}

struct log_time block_time(const struct block *block, const uint8_t *boot, uint64_t monotonic)
{
	struct log_time time = { .monotonic = monotonic,
				 .wall = block->wall + (monotonic - block->until) };

	memcpy(time.boot, boot, BOOT_ID_SIZE);
	return time;
}

void log_counts_add(struct log_counts *counts, const struct log_counts *more)
{
	counts->events += more->events;
	counts->gaps += more->gaps;
	counts->lost += more->lost;
}

void log_counts_add_block(struct log_counts *counts, const struct block *block)
{
	struct log_counts told = block->counts;

	if (block_starts_epoch(block))
		told.events = told.gaps; /* The disk gap that it may bring. */
	else if (block->kind != BLOCK_EVENTS)
		return;
	log_counts_add(counts, &told);
}
