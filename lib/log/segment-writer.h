/*
 * The writer's hold on the directory: the lock, the segment that is being written, and retention.
 * Room is made before each write, so the directory never exceeds its size. No segment is written
 * to again once it is closed, whether by a seal, an error or a crash.
 */
#pragma once

#include "log/index.h"
#include "log/limits.h"
#include "log/syncer.h"

struct closed_segment {
	uint64_t sequence, size;
	uint64_t modified; /* Wall time. */
};

struct segment_writer {
	struct log_directory directory;
	struct log_limits limits;
	struct syncer syncer;
	ARRAY(struct closed_segment) closed; /* Oldest first. */
	uint64_t closed_bytes, store_bytes, store_disk_use;
	uint64_t store_seen; /* The store's modification time, when @store_bytes, store_disk_use was
				summed. */
	struct log_position end; /* Of the open segment, or the start of the next. */
	uint64_t previous_end;	 /* For the next segment's header. */
	uint64_t synced_at;
	int fd; /* The open segment, or -1. */
};

/* Call segment_writer_done() even if this fails. */
int segment_writer_open(struct segment_writer *segments, int dir_fd, const char *dir_name,
			struct mmapd_error *err);
void segment_writer_done(struct segment_writer *segments);

/* How much the segments may take together. */
uint64_t segment_writer_capacity(const struct segment_writer *segments);

/*
 * Writes @bytes at @end. If no segment is open they begin one, which readers see only once they are
 * all there. -EFBIG if they cannot fit under the size limit. After an error, close the segment.
 */
int segment_writer_write(struct segment_writer *segments, const struct buffer *bytes);

void segment_writer_close_segment(struct segment_writer *segments, bool sealed);
