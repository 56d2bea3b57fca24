#include "log/shelf.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"

/* The store is written by other threads. This much is kept free for what they add meanwhile. */
#define STORE_HEADROOM (64 * MIB)
#define SYNC_INTERVAL (10 * SECOND)

static int note_previous_end(struct shelf *shelf, struct segment *segment, struct mmapd_error *err)
{
	_cleanup_(segment_index_done) struct segment_index index = { 0 };

	int r = segment_index_update(&index, segment, err);
	shelf->previous_end = index.sealed ? 0 : index.end;
	return r;
}

static int adopt(struct shelf *shelf, uint64_t sequence, bool newest, struct mmapd_error *err)
{
	_cleanup_(segment_close) struct segment segment = SEGMENT_CLOSED;

	int r = segment_open(&segment, &shelf->directory, sequence, err);
	if (r == 0)
		r = segment_is_ours(&segment, err);
	if (r <= 0)
		return r == -ENOENT ? 0 : r;
	if (array_push(&shelf->closed,
		       (struct shelved){ sequence, segment.size, segment.modified }) < 0)
		return error_no_memory(err);
	shelf->closed_bytes += segment.size;
	return newest ? note_previous_end(shelf, &segment, err) : 0;
}

int shelf_open(struct shelf *shelf, int dir_fd, const char *dir_name, struct mmapd_error *err)
{
	_cleanup_(sequence_list_done) sequence_list list = { 0 };

	*shelf = (struct shelf){ .fd = -1 };
	syncer_init(&shelf->syncer);

	/* Opened afresh: a duplicate would share its lock with whoever else holds @dir_fd. */
	int r = log_directory_open(&shelf->directory, dir_fd, ".", dir_name, err);
	if (r < 0)
		return r;
	r = flock(shelf->directory.fd, LOCK_EX | LOCK_NB);
	if (r < 0 && errno == EWOULDBLOCK)
		return error_set(
			err, EBUSY,
			"another mmapd is writing to %s; stop it, or choose another --log-dir",
			dir_name);
	if (r < 0)
		return error_set(err, errno, "cannot lock %s: %m", dir_name);
	if (faccessat(shelf->directory.fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "cannot write to %s: %m; choose another --log-dir",
				 dir_name);

	r = log_directory_list(&shelf->directory, &list, err);
	for (size_t i = 0; i < list.n && r == 0; i++)
		r = adopt(shelf, list.items[i], i == list.n - 1, err);
	shelf->end.segment = list.n > 0 ? list.items[list.n - 1] + 1 : 1;
	return r;
}

void shelf_done(struct shelf *shelf)
{
	shelf_close_segment(shelf, false);
	syncer_done(&shelf->syncer);
	log_directory_done(&shelf->directory);
	free(shelf->closed.items);
}

uint64_t shelf_capacity(const struct shelf *shelf)
{
	uint64_t max_size = shelf->limits.max_size;

	if (max_size == 0)
		return UINT64_MAX;
	/* A store above its half, after the limit was lowered, is about to be trimmed. */
	return max_size - MIN(max_size / 2, shelf->store_bytes + STORE_HEADROOM);
}

static void measure_store(struct shelf *shelf)
{
	struct stat status;

	if (fstatat(shelf->directory.fd, STORE_DIRECTORY, &status, 0) < 0)
		return;
	uint64_t modified = timespec_to_ns(status.st_mtim);
	if (modified == shelf->store_seen ||
	    log_directory_store_size(&shelf->directory, &shelf->store_bytes) < 0)
		return;
	/* File times are coarse: a second change within the same tick would not show. */
	shelf->store_seen = clock_read(CLOCK_REALTIME) - modified > SECOND ? modified : 0;
}

static bool is_expired(const struct shelf *shelf, const struct shelved *segment)
{
	return shelf->limits.max_age && saturating_sub(clock_read(CLOCK_REALTIME),
						       segment->modified) > shelf->limits.max_age;
}

static int make_room(struct shelf *shelf, uint64_t size)
{
	uint64_t needed = shelf->end.offset + size;

	measure_store(shelf);
	if (needed > shelf_capacity(shelf))
		return -EFBIG;
	while (shelf->closed.n > 0) {
		struct shelved *oldest = shelf->closed.items;
		/* Age can wait for the next segment, so that the directory is never without one. */
		bool is_only = shelf->closed.n == 1 && shelf->fd < 0;

		if (shelf->closed_bytes + needed <= shelf_capacity(shelf) &&
		    (is_only || !is_expired(shelf, oldest)))
			break;
		if (unlinkat(shelf->directory.fd, segment_name(oldest->sequence).text, 0) < 0 &&
		    errno != ENOENT)
			return -errno;
		shelf->closed_bytes -= oldest->size;
		memmove(oldest, oldest + 1, --shelf->closed.n * sizeof(*oldest));
	}
	return 0;
}

static int begin_segment(struct shelf *shelf, const struct buffer *bytes)
{
	int dir_fd = shelf->directory.fd;

	/* So that closing it cannot fail. */
	if (array_reserve(&shelf->closed, shelf->closed.n + 1) < 0)
		return -ENOMEM;
	unlinkat(dir_fd, SEGMENT_DRAFT, 0);
	_cleanup_close_ int fd =
		openat(dir_fd, SEGMENT_DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
	if (fd < 0)
		return -errno;

	int r = write_all(fd, bytes->data, bytes->size);
	if (r == 0 &&
	    renameat(dir_fd, SEGMENT_DRAFT, dir_fd, segment_name(shelf->end.segment).text) < 0)
		r = -errno;
	if (r < 0) {
		unlinkat(dir_fd, SEGMENT_DRAFT, 0);
		return r;
	}
	shelf->fd = take_fd(&fd);
	shelf->synced_at = clock_now();
	syncer_request(&shelf->syncer, shelf->fd);
	syncer_request(&shelf->syncer, dir_fd);
	return 0;
}

static int continue_segment(struct shelf *shelf, const struct buffer *bytes)
{
	struct stat status;

	/* If someone has removed or cut the file, what is written to it is lost. */
	if (fstat(shelf->fd, &status) < 0)
		return -errno;
	if (status.st_nlink == 0 || (uint64_t)status.st_size != shelf->end.offset)
		return -ESTALE;

	int r = write_all(shelf->fd, bytes->data, bytes->size);
	if (r == 0 && clock_now() - shelf->synced_at >= SYNC_INTERVAL) {
		shelf->synced_at = clock_now();
		syncer_request(&shelf->syncer, shelf->fd);
	}
	return r;
}

int shelf_write(struct shelf *shelf, const struct buffer *bytes)
{
	int r = bytes->failed ? -ENOMEM : syncer_take_error(&shelf->syncer);

	if (r == 0)
		r = make_room(shelf, bytes->size);
	if (r == 0)
		r = shelf->fd < 0 ? begin_segment(shelf, bytes) : continue_segment(shelf, bytes);
	if (r == 0)
		shelf->end.offset += bytes->size;
	return r;
}

void shelf_close_segment(struct shelf *shelf, bool sealed)
{
	struct shelved segment = { shelf->end.segment, shelf->end.offset,
				   clock_read(CLOCK_REALTIME) };
	struct stat status;

	if (shelf->fd < 0)
		return;
	/* A write that failed may have left part of itself. */
	if (!sealed && fstat(shelf->fd, &status) == 0)
		segment.size = (uint64_t)status.st_size;
	syncer_request(&shelf->syncer, shelf->fd);
	closep(&shelf->fd);

	shelf->closed.items[shelf->closed.n++] = segment;
	shelf->closed_bytes += segment.size;
	shelf->previous_end = sealed ? 0 : shelf->end.offset;
	shelf->end = (struct log_position){ segment.sequence + 1, 0 };
}
