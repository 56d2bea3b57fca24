/* The size of a process's address space over time, and where its number of mappings is heading. */
#pragma once

#include "replay/process.h"

#define USAGE_POINTS_MAX 100000

struct usage_point {
	uint64_t wall, monotonic;
	uint64_t mappings; /* Lines of /proc/PID/maps. */
	uint64_t bytes, by_kind[KIND_COUNT];
	uint64_t resident_bytes;	    /* As last sampled; 0 before that. */
	uint64_t peak_mappings, peak_bytes; /* Since the point before. */
	bool certain;
};

/* It starts zeroed. */
struct usage {
	struct found_process process;
	/* Never empty. The last is the end of the life or window. */
	ARRAY(struct usage_point) points;
	struct coverage coverage; /* Without the list of gaps. */
	uint64_t max_map_count;

	uint64_t trend_span; /* The time before the last point that it is taken from; 0 for none. */
	double mappings_per_second, bytes_per_second;
	uint64_t limit_at; /* The wall time at which the mappings would meet the limit, or 0. */
};

struct usage_options {
	uint64_t interval;  /* 0 for a round one that makes a few dozen points. */
	progress_sink tell; /* May be NULL. */
	void *tell_context;
};

/* Of the process that @selection's pid names. -E2BIG if that takes more than USAGE_POINTS_MAX. */
int usage_measure(struct usage *usage, const char *dir, const struct selection *selection,
		  const struct usage_options *options, struct mmapd_error *err);
void usage_done(struct usage *usage);
