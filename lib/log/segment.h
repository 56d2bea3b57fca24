/* One segment file, open for reading. It may grow meanwhile, and nothing in it is trusted. */
#pragma once

#include "log/directory.h"
#include "log/format.h"

struct segment {
	const struct log_directory *directory;
	int fd;
	uint64_t sequence;
	uint64_t size, modified; /* As last seen. */
	enum parse_result header_state;
	struct segment_header header; /* Zero unless it is sound. */
};

#define SEGMENT_CLOSED ((struct segment){ .fd = -1 })

/* -ENOENT: there is no regular file of that name. -EPROTONOSUPPORT: its format is newer. */
int segment_open(struct segment *segment, const struct log_directory *directory, uint64_t sequence,
		 struct mmapd_error *err);
void segment_close(struct segment *segment);

/* Returns 1 unless the file is someone else's that merely has a segment's name; then 0. */
int segment_is_ours(struct segment *segment, struct mmapd_error *err);

/* Returns an enum parse_result. A block is sound if its header is, and its payload is all there. */
int segment_block(struct segment *segment, uint64_t offset, struct block *ret,
		  struct mmapd_error *err);

/* Replaces @payload by the block's, as stored. Returns PARSE_SOUND or PARSE_DAMAGED. */
int segment_payload(const struct segment *segment, const struct block *block,
		    struct buffer *payload, struct mmapd_error *err);

/* Advances *@offset, where there is damage, to the next block, or else to the end of the file. */
int segment_skip_damage(struct segment *segment, uint64_t *offset, struct mmapd_error *err);

/* Returns 1 if every block of the checkpoint at @offset is sound, and else 0. */
int segment_check_checkpoint(struct segment *segment, uint64_t offset, struct buffer *scratch,
			     struct mmapd_error *err);

/* Returns 1 and the seal's header and payload, or 0 if the file does not end in a sound seal. */
int segment_seal(struct segment *segment, struct block *ret, struct buffer *payload,
		 struct mmapd_error *err);

/* Then no block of it is sound, since a block's checksum covers its place. */
static inline bool segment_was_renamed(const struct segment *segment)
{
	return segment->header_state == PARSE_SOUND &&
	       segment->header.sequence != segment->sequence;
}
