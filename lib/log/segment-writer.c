#include "log/segment-writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"

/* The store is written by other threads. This much is kept free for what they add meanwhile. */
#define STORE_HEADROOM (64 * MIB)
#define SYNC_INTERVAL (10 * SECOND)

static int note_previous_end(struct segment_writer *segments, struct segment *segment,
			     struct mmapd_error *err)
{
	_cleanup_(segment_index_done) struct segment_index index = { 0 };

	int r = segment_index_update(&index, segment, err);
	segments->previous_end = index.sealed ? 0 : index.end;
	return r;
}

static int adopt(struct segment_writer *segments, uint64_t sequence, bool newest,
		 struct mmapd_error *err)
{
	_cleanup_(segment_close) struct segment segment = SEGMENT_CLOSED;

	int r = segment_open(&segment, &segments->directory, sequence, err);
	if (r == 0)
		r = segment_is_ours(&segment, err);
	if (r <= 0)
		return r == -ENOENT ? 0 : r;
	if (array_push(&segments->closed,
		       (struct closed_segment){ sequence, segment.size, segment.modified }) < 0)
		return error_no_memory(err);
	segments->closed_bytes += segment.size;
	return newest ? note_previous_end(segments, &segment, err) : 0;
}

int segment_writer_open(struct segment_writer *segments, int dir_fd, const char *dir_name,
			struct mmapd_error *err)
{
	_cleanup_(sequence_list_done) sequence_list list = { 0 };

	*segments = (struct segment_writer){ .fd = -1 };
	syncer_init(&segments->syncer);

	/* Opened afresh: a duplicate would share its lock with whoever else holds @dir_fd. */
	int r = log_directory_open(&segments->directory, dir_fd, ".", dir_name, err);
	if (r < 0)
		return r;
	r = flock(segments->directory.fd, LOCK_EX | LOCK_NB);
	if (r < 0 && errno == EWOULDBLOCK)
		return error_set(
			err, EBUSY,
			"another mmapd is writing to %s; stop it, or choose another --log-dir",
			dir_name);
	if (r < 0)
		return error_set(err, errno, "cannot lock %s: %m", dir_name);
	if (faccessat(segments->directory.fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "cannot write to %s: %m; choose another --log-dir",
				 dir_name);

	log_directory_announce_writer(&segments->directory);
	r = log_directory_list(&segments->directory, &list, err);
	for (size_t i = 0; i < list.n && r == 0; i++)
		r = adopt(segments, list.items[i], i == list.n - 1, err);
	segments->end.segment = list.n > 0 ? list.items[list.n - 1] + 1 : 1;
	return r;
}

void segment_writer_done(struct segment_writer *segments)
{
	segment_writer_close_segment(segments, false);
	syncer_done(&segments->syncer);
	log_directory_done(&segments->directory);
	free(segments->closed.items);
}

uint64_t segment_writer_capacity(const struct segment_writer *segments)
{
	uint64_t max_size = segments->limits.max_size;

	if (max_size == 0)
		return UINT64_MAX;
	/* A store above its half, after the limit was lowered, is about to be trimmed. */
	return max_size - MIN(max_size / 2, segments->store_disk_use + STORE_HEADROOM);
}

static void measure_store(struct segment_writer *segments)
{
	struct stat status;

	if (fstatat(segments->directory.fd, STORE_DIRECTORY, &status, 0) < 0)
		return;
	uint64_t modified = timespec_to_ns(status.st_mtim);
	struct store_size size;
	if (modified == segments->store_seen ||
	    log_directory_store_size(&segments->directory, &size) < 0)
		return;
	segments->store_bytes = size.bytes;
	segments->store_disk_use = size.disk_use;
	/* File times are coarse: a second change within the same tick would not show. */
	segments->store_seen = clock_read(CLOCK_REALTIME) - modified > SECOND ? modified : 0;
}

static bool is_expired(const struct segment_writer *segments, const struct closed_segment *segment)
{
	return segments->limits.max_age &&
	       saturating_sub(clock_read(CLOCK_REALTIME), segment->modified) >
		       segments->limits.max_age;
}

static int make_room(struct segment_writer *segments, uint64_t size)
{
	uint64_t needed = segments->end.offset + size;

	measure_store(segments);
	if (needed > segment_writer_capacity(segments))
		return -EFBIG;
	while (segments->closed.n > 0) {
		struct closed_segment *oldest = segments->closed.items;
		/* Age can wait for the next segment, so that the directory is never without one. */
		bool is_only = segments->closed.n == 1 && segments->fd < 0;

		if (segments->closed_bytes + needed <= segment_writer_capacity(segments) &&
		    (is_only || !is_expired(segments, oldest)))
			break;
		if (unlinkat(segments->directory.fd, segment_name(oldest->sequence).text, 0) < 0 &&
		    errno != ENOENT)
			return -errno;
		segments->closed_bytes -= oldest->size;
		memmove(oldest, oldest + 1, --segments->closed.n * sizeof(*oldest));
	}
	return 0;
}

static int begin_segment(struct segment_writer *segments, const struct buffer *bytes)
{
	int dir_fd = segments->directory.fd;

	/* So that closing it cannot fail. */
	if (array_reserve(&segments->closed, segments->closed.n + 1) < 0)
		return -ENOMEM;
	unlinkat(dir_fd, SEGMENT_DRAFT, 0);
	_cleanup_close_ int fd =
		openat(dir_fd, SEGMENT_DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
	if (fd < 0)
		return -errno;

	int r = write_all(fd, bytes->data, bytes->size);
	if (r == 0 &&
	    renameat(dir_fd, SEGMENT_DRAFT, dir_fd, segment_name(segments->end.segment).text) < 0)
		r = -errno;
	if (r < 0) {
		unlinkat(dir_fd, SEGMENT_DRAFT, 0);
		return r;
	}
	segments->fd = take_fd(&fd);
	segments->synced_at = clock_now();
	syncer_request(&segments->syncer, segments->fd);
	syncer_request(&segments->syncer, dir_fd);
	return 0;
}

static int continue_segment(struct segment_writer *segments, const struct buffer *bytes)
{
	struct stat status;

	/* If someone has removed or cut the file, what is written to it is lost. */
	if (fstat(segments->fd, &status) < 0)
		return -errno;
	if (status.st_nlink == 0 || (uint64_t)status.st_size != segments->end.offset)
		return -ESTALE;

	int r = write_all(segments->fd, bytes->data, bytes->size);
	if (r == 0 && clock_now() - segments->synced_at >= SYNC_INTERVAL) {
		segments->synced_at = clock_now();
		syncer_request(&segments->syncer, segments->fd);
	}
	return r;
}

int segment_writer_write(struct segment_writer *segments, const struct buffer *bytes)
{
	int r = bytes->failed ? -ENOMEM : syncer_take_error(&segments->syncer);

	if (r == 0)
		r = make_room(segments, bytes->size);
	if (r == 0)
		r = segments->fd < 0 ? begin_segment(segments, bytes)
				     : continue_segment(segments, bytes);
	if (r == 0)
		segments->end.offset += bytes->size;
	return r;
}

void segment_writer_close_segment(struct segment_writer *segments, bool sealed)
{
	struct closed_segment segment = { segments->end.segment, segments->end.offset,
					  clock_read(CLOCK_REALTIME) };
	struct stat status;

	if (segments->fd < 0)
		return;
	/* A write that failed may have left part of itself. */
	if (!sealed && fstat(segments->fd, &status) == 0)
		segment.size = (uint64_t)status.st_size;
	syncer_request(&segments->syncer, segments->fd);
	closep(&segments->fd);

	segments->closed.items[segments->closed.n++] = segment;
	segments->closed_bytes += segment.size;
	segments->previous_end = sealed ? 0 : segments->end.offset;
	segments->end = (struct log_position){ segment.sequence + 1, 0 };
}
