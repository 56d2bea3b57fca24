/* A process's resident memory and address space over time, and where they are heading. */
#pragma once

#include "answers/outlook.h"
#include "replay/process.h"

#define USAGE_POINTS_MAX 100000

struct usage_point {
	uint64_t wall, monotonic;
	uint64_t mappings; /* Lines of /proc/PID/maps. */
	uint64_t bytes, by_kind[KIND_COUNT];
	struct event_usage usage;	    /* As last read; zeroed before that. */
	struct limit_outlook memory_limit;  /* Without a forecast. */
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

	uint32_t refused_by; /* A bit for each enum limit that has refused it memory. */
	struct memory_rates rates;
	struct outlook outlook; /* From the last point on. */
};

/* What @process has at that instant. Its peaks since the point before are left at that. */
struct usage_point usage_point_of(const struct replay *replay, const struct process *process,
				  uint64_t monotonic);

/* The wall time at which a limit will be met, seen from @point; or 0. */
static inline uint64_t usage_limit_at(const struct usage_point *point,
				      const struct limit_outlook *limit)
{
	return limit->time_left ? point->wall + limit->time_left : 0;
}

struct usage_options {
	uint64_t interval;  /* 0 for a round one that makes a few dozen points. */
	progress_sink tell; /* May be NULL. */
	void *tell_context;
};

/* Of the process that @selection's pid names. -E2BIG if that takes more than USAGE_POINTS_MAX. */
int usage_measure(struct usage *usage, const char *dir, const struct selection *selection,
		  const struct usage_options *options, struct mmapd_error *err);
void usage_done(struct usage *usage);
