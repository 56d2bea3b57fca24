#include "runtimes/jit-file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hashset.h"
#include "base/io.h"
#include "files/content.h"

#define SAMPLE_SIZE 2048

/* The first and the last bytes before @offset. */
static uint64_t fingerprint(int fd, uint64_t offset)
{
	size_t size = MIN(offset, SAMPLE_SIZE);
	uint8_t bytes[2 * SAMPLE_SIZE] = { 0 };

	pread_all(fd, bytes, size, 0);
	pread_all(fd, bytes + size, size, offset - size);
	return hash_bytes(bytes, 2 * size, 0);
}

/* A JVM truncates its map and writes it anew, which may well go unseen. */
static bool was_rewritten(int fd, const struct stat *status, struct jit_position *position)
{
	bool same_size = (uint64_t)status->st_size == position->size;
	bool was_doubtful = position->is_doubtful;

	/* An append moves the time before the size, so it looks like this for a moment. */
	position->is_doubtful = same_size && !was_doubtful &&
				timespec_to_ns(status->st_mtim) != position->modified_at;
	return status->st_ino != position->inode || (uint64_t)status->st_size < position->offset ||
	       (same_size && was_doubtful) ||
	       fingerprint(fd, position->offset) != position->fingerprint;
}

static int read_lines(int fd, struct jit_position *position, struct buffer *text)
{
	uint64_t from = MAX(position->offset, saturating_sub(position->size, JIT_TEXT_SIZE_MAX));
	bool skips = from > position->offset;

	if (from >= position->size)
		return 0;
	uint8_t *bytes = buffer_room(text, position->size - from);
	if (!bytes)
		return -ENOMEM;
	ssize_t n = pread_all(fd, bytes, position->size - from, from);
	if (n < 0)
		return (int)n;

	const uint8_t *last_feed = memrchr(bytes, '\n', (size_t)n);
	if (last_feed) {
		size_t size = (size_t)(last_feed - bytes) + 1;

		if (skips) /* The first line has lost its start. */
			memset(bytes, ' ', (size_t)((uint8_t *)memchr(bytes, '\n', size) - bytes));
		text->size += size;
		position->offset = from + size;
	}
	return skips;
}

int jit_file_read(int fd, uint64_t not_before, struct jit_position *position, struct buffer *text)
{
	struct stat status;
	int r = 0;

	if (fstat(fd, &status) < 0)
		return -errno;

	uint64_t modified_at = timespec_to_ns(status.st_mtim);
	if (was_rewritten(fd, &status, position))
		*position = (struct jit_position){ .inode = status.st_ino };
	else if ((uint64_t)status.st_size == position->size)
		goto done;

	position->size = (uint64_t)status.st_size;
	if (modified_at + time_stamp_lag(modified_at) < not_before)
		position->offset = position->size;
	else
		r = read_lines(fd, position, text);
	position->fingerprint = fingerprint(fd, position->offset);
done:
	position->modified_at = modified_at;
	return r;
}
