/* For workers: reading what has been added to a JIT map, which may also be rewritten. */
#pragma once

#include "base/buffer.h"

/* Of more new text than this, only the end is read. That is safe, as later lines overrule. */
#define JIT_TEXT_SIZE_MAX (8 * MIB)

/* How far a map has been read. It starts zeroed. */
struct jit_position {
	uint64_t inode, offset;
	uint64_t fingerprint; /* Of the text before @offset. */
	uint64_t size, modified_at;
	bool is_doubtful; /* It was written to, but did not grow: ask again soon. */
};

/*
 * Appends the whole lines that are new to @text. What was written before the wall time @not_before
 * is an earlier process's. Returns 1 if lines had to be passed over, 0, or a negative errno.
 */
int jit_file_read(int fd, uint64_t not_before, struct jit_position *position, struct buffer *text);
