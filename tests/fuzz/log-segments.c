/*
 * The reader, the index and verification, on a whole directory. The input is its segments one after
 * another. Their checksums are made right, but for those that the input gives as 0.
 */
#include "fuzz.h"
#include "log/directory.h"
#include "log/format.h"
#include "log/verify.h"

#define SEGMENTS_MAX 4
#define ITEMS_MAX 20000

static void mend(uint8_t *at, uint32_t checksum)
{
	if (memcmp(at, "\0\0\0", sizeof(checksum)) != 0)
		memcpy(at, &checksum, sizeof(checksum));
}

static void mend_block(uint8_t *header, size_t left, struct log_position position)
{
	size_t size = left > BLOCK_MARKER_SIZE ? header[BLOCK_MARKER_SIZE] : 0;
	uint8_t *fields = header + BLOCK_PREFIX_SIZE;
	struct block block;

	if (size < BLOCK_PREFIX_SIZE + 4 || size > left)
		return;
	mend(fields - 4, block_header_checksum(header, size, position));
	if (block_header_parse(cursor_over(header, left), position, &block) != PARSE_SOUND ||
	    block.size > left - size)
		return;
	mend(fields, log_checksum(header + size, block.size, 0));
	mend(fields - 4, block_header_checksum(header, size, position));
}

static void put_segment(const char *dir, uint64_t sequence, const uint8_t *data, size_t size)
{
	_cleanup_free_ uint8_t *bytes = malloc(size);

	FUZZ_ASSERT(bytes);
	memcpy(bytes, data, size);
	if (size >= SEGMENT_HEADER_SIZE)
		mend(bytes + SEGMENT_HEADER_SIZE - 4,
		     log_checksum(bytes, SEGMENT_HEADER_SIZE - 4, 0));
	for (uint8_t *at = bytes;
	     (at = memmem(at, size - (size_t)(at - bytes), BLOCK_MARKER, BLOCK_MARKER_SIZE)); at++)
		mend_block(at, size - (size_t)(at - bytes),
			   (struct log_position){ sequence, (uint64_t)(at - bytes) });
	fuzz_put_file(dir, segment_name(sequence).text, bytes, size);
}

static void read_on(struct log_reader *reader)
{
	const struct event *event;
	bool begun = false;
	int r;

	for (size_t n = 0; n < ITEMS_MAX && (r = log_reader_next(reader, &event, NULL)); n++) {
		FUZZ_ASSERT(r > 0);
		begun |= r == LOG_CHECKPOINT;
		FUZZ_ASSERT(begun || (r == LOG_EVENT && event->type == EVENT_GAP));
	}
}

static void count_damage(void *count, _unused_ const struct log_damage *damage)
{
	++*(uint64_t *)count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *dir = fuzz_directory();
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	_cleanup_(log_reader_freep) struct log_reader *reader = NULL;
	const struct log_epoch *epochs;
	struct log_summary summary;
	uint64_t damaged = 0;
	size_t n;

	for (uint64_t sequence = 1; size > 0 && sequence <= SEGMENTS_MAX; sequence++) {
		const uint8_t *next = memmem(data + 1, size - 1, SEGMENT_MAGIC, SEGMENT_MAGIC_SIZE);
		size_t part = next ? (size_t)(next - data) : size;

		if (part > SEGMENT_MAGIC_SIZE) /* Else it stands for a missing one. */
			put_segment(dir, sequence, data, part);
		data += part;
		size -= part;
	}
	int r = log_reader_open(dir, pool, &reader, NULL);
	FUZZ_ASSERT(r == 0 || r == -ENODATA || r == -EPROTONOSUPPORT);
	if (r < 0)
		return 0;
	read_on(reader);
	FUZZ_ASSERT(log_reader_epochs(reader, &epochs, &n, NULL) == 0);
	if (n > 0) {
		FUZZ_ASSERT(log_reader_seek(reader, epochs[n - 1].position, NULL) == 0);
		read_on(reader);
	}
	r = log_verify(dir, (struct log_damage_sink){ count_damage, &damaged }, &summary, NULL);
	FUZZ_ASSERT(r == 0 && summary.damaged == damaged);
	return 0;
}
