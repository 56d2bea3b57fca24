/*
 * A block's payload: each field of the events lies in a column of its own, where like values meet
 * and compress well. The numbers are part of the format: add at the end.
 */
#pragma once

#include <zstd.h>

#include "log/format.h"

enum log_column {
	COLUMN_SCOPE,
	COLUMN_TYPE,
	COLUMN_TASK,
	COLUMN_NEW_TASK,
	COLUMN_TIME_LOW,
	COLUMN_TIME_MAP,
	COLUMN_TIME_UNMAP,
	COLUMN_TIME_SAMPLE,
	COLUMN_TIME_OTHER,
	COLUMN_MAP_PLACE,
	COLUMN_UNMAP_PLACE,
	COLUMN_SIZE,
	COLUMN_DISTANCE,
	COLUMN_ADDRESS,
	COLUMN_SLOT_LOW,
	COLUMN_SLOT_HIGH,
	COLUMN_MAP_SHAPE,
	COLUMN_MAP_CALL,
	COLUMN_MAP_FILE,
	COLUMN_MAP_OFFSET,
	COLUMN_MAP_STACK,
	COLUMN_UNMAP,
	COLUMN_FORK,
	COLUMN_FORK_START,
	COLUMN_STACK,
	COLUMN_WEIGHT,
	COLUMN_FAULT_KIND,
	COLUMN_FAULT_PAGE,
	COLUMN_FAULT_BYTE,
	COLUMN_OTHER,
	COLUMN_TEXT,
	COLUMN_FILE,
	COLUMN_OBJECT,
	COLUMN_BRANCH,
	COLUMN_NODE,
	COLUMN_FRAME,
	COLUMN_FRAME_ADDRESS,
	COLUMN_CALLEE,
	COLUMN_CALLEE_DISTANCE,
	COLUMN_DEFINITION,
	COLUMN_COUNT,
};

/* COLUMN_TYPE holds the event's type and these. */
enum {
	TYPE_MASK = 0x3f,
	TYPE_SYNTHESIZED = 0x40,
	TYPE_OTHER_TASK = 0x80,
};

/* It starts zeroed. */
struct packer {
	struct buffer columns[COLUMN_COUNT];
	struct buffer raw;
	ZSTD_CCtx *context;
};

void packer_done(struct packer *packer);

/* Appends the payload to @out, fills in its sizes and checksum, and empties the columns. */
int packer_finish(struct packer *packer, struct block *block, struct buffer *out);

/* It starts zeroed. */
struct unpacker {
	struct cursor columns[COLUMN_COUNT];
	struct buffer raw;
	ZSTD_DCtx *context;
};

void unpacker_done(struct unpacker *unpacker);

/* Sets the cursors, which may borrow @payload. Returns 0, -ENOMEM or -EBADMSG. */
int unpacker_start(struct unpacker *unpacker, const struct block *block, const uint8_t *payload);
