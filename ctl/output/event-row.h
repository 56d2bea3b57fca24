/* One event as a line of text, or as a JSON object. */
#pragma once

#include "output/output.h"
#include "replay/feed.h"

/* The pid, tid and name columns, at their usual width. */
struct task_text {
	struct text *comm;
	uint32_t pid, tid;
	char text[33];
};

/* What lines have in common. It starts zeroed. */
struct event_printer {
	uint64_t second;
	struct formatted second_text;
	struct task_text tasks[256];
};

void event_printer_done(struct event_printer *printer);

void put_event_line(struct event_printer *printer, struct buffer *line, const struct replay *replay,
		    const struct feed_item *item);
void output_event(struct output *out, struct feed *feed, const struct feed_item *item);
