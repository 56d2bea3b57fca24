/* One event as a line of text, or as a JSON object. */
#pragma once

#include "output.h"
#include "query/feed.h"

/* The start of the last line, most of which the next one shares. It starts zeroed. */
struct event_printer {
	uint64_t second;
	struct formatted second_text;
	uint32_t pid, tid;
	struct text *comm;
	struct buffer task_text;
};

void event_printer_done(struct event_printer *printer);

void put_event_line(struct event_printer *printer, struct buffer *line, const struct replay *replay,
		    const struct feed_item *item);
void output_event(struct output *out, struct feed *feed, const struct feed_item *item);
