/* A log, read one item ahead, so that the item's instant can decide whether it is taken. */
#pragma once

#include "replay/timeline.h"

enum item_kind {
	ITEM_NONE,
	ITEM_END,	 /* For now. Its instant is that up to which the log is complete. */
	ITEM_CHECKPOINT, /* Whole, in a model of its own. */
	ITEM_EVENT,
};

struct peek {
	struct log_reader *reader;
	bool skips_mappings; /* In checkpoints. */
	enum item_kind kind;
	struct log_time time, previous; /* Of the item, and of the one before it. */
	const struct event *event;	/* Behind a checkpoint, the event that showed its end. */
	struct model checkpoint;
};

static inline bool event_changes_mappings(const struct event *event)
{
	return event->type == EVENT_MAP || event->type == EVENT_UNMAP ||
	       event->type == EVENT_MOVE || event->type == EVENT_ALLOCATION ||
	       event->type == EVENT_FREE;
}

/* Frees the reader too. */
void peek_done(struct peek *peek);

/* @start is the instant of the epoch at @position. */
int peek_seek(struct peek *peek, struct log_position position, const struct log_time *start,
	      struct mmapd_error *err);

/* Reads an item, unless it has one. A checkpoint's serials follow @last_serial. */
int peek_fill(struct peek *peek, uint64_t last_serial, struct mmapd_error *err);

/* Leaves the item behind. Its event or model stays valid until the next is read. */
void peek_pass(struct peek *peek);

static inline const struct event *peek_event(const struct peek *peek)
{
	return peek->kind == ITEM_EVENT ? peek->event : NULL;
}
