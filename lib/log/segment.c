#include "log/segment.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"

static int unreadable(const struct segment *segment, int code, struct mmapd_error *err)
{
	return error_set(err, code, "cannot read %s/%s: %m%s", segment->directory->name,
			 segment_name(segment->sequence).text,
			 code == EACCES ? "; be its owner, or join its group" : "");
}

/* Reads up to @size bytes into @room, and makes *@ret cover them. */
static int read_at(const struct segment *segment, uint64_t offset, void *room, size_t size,
		   struct cursor *ret, struct mmapd_error *err)
{
	ssize_t n = offset > INT64_MAX / 2 ? 0 : pread_all(segment->fd, room, size, offset);

	*ret = cursor_over(room, (size_t)MAX(n, 0));
	return n < 0 ? unreadable(segment, (int)-n, err) : 0;
}

static int look_at_file(struct segment *segment, struct mmapd_error *err)
{
	struct stat status;

	if (fstat(segment->fd, &status) < 0)
		return unreadable(segment, errno, err);
	if (!S_ISREG(status.st_mode))
		return unreadable(segment, ENOENT, err);
	segment->size = (uint64_t)status.st_size;
	segment->modified = timespec_to_ns(status.st_mtim);
	return 0;
}

static int read_header(struct segment *segment, struct mmapd_error *err)
{
	const struct segment_header *header = &segment->header;
	uint8_t bytes[SEGMENT_HEADER_SIZE];
	struct cursor in;

	int r = read_at(segment, 0, bytes, sizeof(bytes), &in, err);
	if (r < 0)
		return r;
	segment->header_state = segment_header_parse(in, &segment->header);
	if (header->version > LOG_VERSION || (header->incompatible & ~LOG_INCOMPATIBLE_KNOWN))
		return error_set(
			err, EPROTONOSUPPORT,
			"%s/%s has a newer format (version %u, flags %#x) than mmapd %s knows; upgrade mmapd",
			segment->directory->name, segment_name(segment->sequence).text,
			header->version, header->incompatible, MMAPD_VERSION);
	return 0;
}

int segment_open(struct segment *segment, const struct log_directory *directory, uint64_t sequence,
		 struct mmapd_error *err)
{
	*segment = (struct segment){ .directory = directory, .sequence = sequence };
	segment->fd = openat(directory->fd, segment_name(sequence).text,
			     O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	int r = segment->fd < 0 ? unreadable(segment, errno, err) : look_at_file(segment, err);
	if (r == 0)
		r = read_header(segment, err);
	if (r < 0)
		segment_close(segment);
	return r;
}

void segment_close(struct segment *segment)
{
	closep(&segment->fd);
}

int segment_is_ours(struct segment *segment, struct mmapd_error *err)
{
	static const char unwritten[SEGMENT_MAGIC_SIZE];
	char magic[SEGMENT_MAGIC_SIZE] = { 0 };
	uint64_t offset = 0;
	struct cursor in;
	struct block block;

	if (segment->header_state != PARSE_DAMAGED)
		return 1;
	int r = read_at(segment, 0, magic, sizeof(magic), &in, err);
	if (r < 0)
		return r;
	/* Zeros are what a power cut leaves of a new file. */
	if (!memcmp(magic, SEGMENT_MAGIC, sizeof(magic)) ||
	    !memcmp(magic, unwritten, sizeof(magic)))
		return 1;
	r = segment_skip_damage(segment, &offset, err);
	if (r == 0)
		r = segment_block(segment, offset, &block, err);
	return r < 0 ? r : r == PARSE_SOUND;
}

int segment_block(struct segment *segment, uint64_t offset, struct block *ret,
		  struct mmapd_error *err)
{
	uint8_t bytes[BLOCK_HEADER_SIZE_MAX];
	struct cursor in;

	int r = read_at(segment, offset, bytes, sizeof(bytes), &in, err);
	if (r < 0)
		return r;
	r = (int)block_header_parse(in, (struct log_position){ segment->sequence, offset }, ret);
	if (r != PARSE_SOUND || block_end(ret) <= segment->size)
		return r;
	r = look_at_file(segment, err);
	if (r < 0)
		return r;
	return block_end(ret) <= segment->size ? PARSE_SOUND : PARSE_SHORT;
}

int segment_payload(const struct segment *segment, const struct block *block,
		    struct buffer *payload, struct mmapd_error *err)
{
	struct cursor in;

	if (payload->failed)
		buffer_done(payload);
	payload->size = 0;
	if (!buffer_room(payload, block->size))
		return error_no_memory(err);
	int r = read_at(segment, block_end(block) - block->size, payload->data, block->size, &in,
			err);
	if (r < 0)
		return r;
	payload->size = cursor_left(&in);
	if (payload->size < block->size ||
	    log_checksum(payload->data, payload->size, 0) != block->checksum)
		return PARSE_DAMAGED;
	return PARSE_SOUND;
}

int segment_skip_damage(struct segment *segment, uint64_t *offset, struct mmapd_error *err)
{
	uint8_t bytes[16 * KIB];
	struct block block;
	struct cursor in;

	for (uint64_t at = *offset + 1;;) {
		int r = read_at(segment, at, bytes, sizeof(bytes), &in, err);
		if (r < 0)
			return r;

		/* A header that may run past this window is left to the next one. */
		size_t size = cursor_left(&in);
		size_t settled = size < sizeof(bytes) ? size : size - BLOCK_HEADER_SIZE_MAX;
		for (size_t i = 0; i < settled && i + BLOCK_MARKER_SIZE <= size; i++) {
			struct log_position position = { segment->sequence, at + i };

			if (bytes[i] == (uint8_t)BLOCK_MARKER[0] &&
			    block_header_parse(cursor_over(bytes + i, size - i), position,
					       &block) != PARSE_DAMAGED) {
				*offset = position.offset;
				return 0;
			}
		}
		at += settled;
		if (settled == size) {
			*offset = at;
			return 0;
		}
	}
}

int segment_check_checkpoint(struct segment *segment, uint64_t offset, struct buffer *scratch,
			     struct mmapd_error *err)
{
	for (struct block block;; offset = block_end(&block)) {
		int r = segment_block(segment, offset, &block, err);

		if (r == PARSE_SOUND)
			r = segment_payload(segment, &block, scratch, err);
		if (r != PARSE_SOUND)
			return MIN(r, 0);
		if (block.kind != BLOCK_CHECKPOINT || block_ends_checkpoint(&block))
			return block.kind == BLOCK_CHECKPOINT;
	}
}

int segment_seal(struct segment *segment, struct block *ret, struct buffer *payload,
		 struct mmapd_error *err)
{
	uint8_t bytes[sizeof(uint64_t)];
	struct cursor in;

	int r = read_at(segment, saturating_sub(segment->size, sizeof(bytes)), bytes, sizeof(bytes),
			&in, err);
	if (r == 0)
		r = segment_block(segment, cursor_u64(&in), ret, err);
	if (r != PARSE_SOUND)
		return MIN(r, 0);
	if (ret->kind != BLOCK_SEAL || block_end(ret) != segment->size)
		return 0;
	r = segment_payload(segment, ret, payload, err);
	return r < 0 ? r : r == PARSE_SOUND;
}
