/*
 * The fleet's growth: the rows of net growth, summed over the window for each process and stack. A
 * sum that fell is left out, so that one process's freeing does not hide another's leak.
 */
#pragma once

#include "fleet/profiles.h"

/* The rows of the growth table that the query's scope takes. */
struct growth_extent {
	const char *where;
	uint64_t since, until; /* Wall time; 0 if there are none. */
	uint64_t stopped_heaps, polling_hosts;
	uint64_t left_out_below; /* Processes that ended and changed by less may be missing. */
};

int fleet_growth_measure(struct fleet_query *query, struct growth_extent *ret,
			 struct mmapd_error *err);

/* Says what the answer lacks, and if the window had to be widened. */
void say_about_fleet_growth(const struct fleet_query *query, const struct growth_extent *extent,
			    const struct host_coverage *coverage);

/* The stacks that grew, by comm. */
int fleet_growth_fetch(struct fleet_query *query, const struct growth_extent *extent,
		       struct profile *ret, struct mmapd_error *err);
