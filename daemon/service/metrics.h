/* --metrics-file: Prometheus's text format, as node_exporter's textfile collector reads it. */
#pragma once

#include "recorder/recorder.h"
#include "service/budget.h"
#include "service/growth-watch.h"

struct metrics {
	struct recorder_stats stats;
	const struct recorder_mode *mode;
	const struct model *model;
	const struct growth_watch *growth;
	enum budget_level budget_level;
	uint64_t now, wall_time, mappings_limit;
	uint64_t cpu_time, resident_bytes; /* The recorder's and the broker's together. */
};

void metrics_format(const struct metrics *metrics, struct buffer *text);

/* Replaces the file @name in @dir_fd atomically. */
int metrics_write(const struct metrics *metrics, int dir_fd, const char *name);
