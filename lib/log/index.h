/* What a segment holds, in brief: from its seal, or for want of one from its blocks' headers. */
#pragma once

#include "log/segment.h"

/* Gaps that began at @since or later are told in blocks of that epoch that end by @until. */
struct late_gaps {
	uint64_t epoch, since, until;
};

/* It starts zeroed. */
struct segment_index {
	ARRAY(struct log_epoch) epochs;
	/* The last checkpoint that began; an epoch only once it is whole. */
	struct log_epoch begun;
	ARRAY(struct late_gaps) late;
	struct log_counts counts;
	uint64_t end; /* Of the blocks that it covers. */
	uint64_t damaged;
	bool sealed;
};

void segment_index_done(struct segment_index *index);

/* Takes note of the next block. Returns 0 or -ENOMEM. */
int segment_index_add(struct segment_index *index, const struct block *block);

/* Brings @index up to date with @segment, reading only what is new. */
int segment_index_update(struct segment_index *index, struct segment *segment,
			 struct mmapd_error *err);

/* As log_reader_late_gaps_until(). */
uint64_t segment_index_late_gaps_until(const struct segment_index *index,
				       const struct log_time *at);

/* Appends the seal that belongs at @position. @index has an epoch. */
void segment_index_put_seal(const struct segment_index *index, struct log_position position,
			    struct buffer *out);
