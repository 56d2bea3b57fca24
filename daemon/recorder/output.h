/*
 * Where events end up. Each is appended to the log and then applied to the model, so that a
 * checkpoint of the model always equals a replay of the log. With --no-data there are two models:
 * the whole one for the tracker, and one of executable mappings for the log.
 */
#pragma once

#include "log/writer.h"
#include "recorder/objects.h"

struct event_output {
	struct model model;
	/*
	 * With --no-data the log tells of a smaller world, and its checkpoints must agree with it.
	 */
	struct model code_model;
	bool no_data;
	struct log_writer *writer;
	struct objects *objects; /* Borrowed. */
	uint64_t events[EVENT_TYPE_COUNT], fatal_signals[REASON_COUNT];
	uint64_t gaps[GAP_CAUSE_COUNT], lost[GAP_CAUSE_COUNT];
};

/* Locks the log. @output starts zeroed. */
int output_open(struct event_output *output, int dir_fd, const char *dir_name,
		const struct log_limits *limits, bool no_data, struct mmapd_error *err);
void output_done(struct event_output *output);

/* Reads the model back from an existing log. *@ret_until is where that ends, or 0. */
int output_recover(struct event_output *output, struct pool *pool, uint64_t *ret_until,
		   struct mmapd_error *err);

struct event_sink output_sink(struct event_output *output);
