#include "replay/peek.h"

void peek_done(struct peek *peek)
{
	model_done(&peek->checkpoint);
	log_reader_free(peek->reader);
	*peek = (struct peek){ 0 };
}

int peek_seek(struct peek *peek, struct log_position position, const struct log_time *start,
	      struct mmapd_error *err)
{
	peek->kind = ITEM_NONE;
	peek->event = NULL;
	peek->previous = *start;
	return log_reader_seek(peek->reader, position, err);
}

static void hold_event(struct peek *peek, const struct event *event)
{
	peek->kind = ITEM_EVENT;
	peek->event = event;
	peek->time = instant_by(&peek->previous, event->time);
	if (event->type == EVENT_CLOCK) {
		peek->time.wall = event->clock.realtime;
	} else if (event->type == EVENT_RECORDING) {
		/* Its clock event is yet to come, but the epoch that it begins has that clock. */
		struct log_time reached = log_reader_reached(peek->reader);

		peek->time = instant_by(&reached, event->time);
	}
}

static void hold_end(struct peek *peek)
{
	struct log_time end = log_reader_reached(peek->reader);

	if (same_boot(end.boot, peek->previous.boot))
		end = instant_by(&peek->previous, MAX(end.monotonic, peek->previous.monotonic));
	peek->kind = ITEM_END;
	peek->time = end;
}

static int hold_checkpoint(struct peek *peek, uint64_t last_serial, struct mmapd_error *err)
{
	const struct event *event = NULL;
	int item = LOG_CHECKPOINT;

	for (; item == LOG_CHECKPOINT || item == LOG_CHECKPOINT_EVENT;
	     item = log_reader_next(peek->reader, &event, err)) {
		if (item == LOG_CHECKPOINT) {
			model_done(&peek->checkpoint);
			peek->checkpoint.last_serial = last_serial;
			peek->time = log_reader_reached(peek->reader);
		} else if (!(peek->skips_mappings && event_changes_mappings(event)) &&
			   model_restore(&peek->checkpoint, event) < 0) {
			return error_no_memory(err);
		}
	}
	if (item < 0)
		return item;
	peek->kind = ITEM_CHECKPOINT;
	peek->event = item == LOG_EVENT ? event : NULL;
	return 0;
}

int peek_fill(struct peek *peek, uint64_t last_serial, struct mmapd_error *err)
{
	const struct event *event = peek->event;

	if (peek->kind != ITEM_NONE)
		return 0;
	int item = event ? LOG_EVENT : log_reader_next(peek->reader, &event, err);
	if (item < 0)
		return item;
	if (item == LOG_EVENT)
		hold_event(peek, event);
	else if (item == LOG_END)
		hold_end(peek);
	else
		return hold_checkpoint(peek, last_serial, err);
	return 0;
}

void peek_pass(struct peek *peek)
{
	if (peek->kind == ITEM_EVENT)
		peek->event = NULL;
	peek->previous = peek->time;
	peek->kind = ITEM_NONE;
}
