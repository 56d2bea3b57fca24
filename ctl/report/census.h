/*
 * A first, quick pass over the window. It finds how much there is, and chooses the processes that
 * the page shows one by one. The others are grouped by name.
 */
#pragma once

#include "answers/replaced.h"
#include "report/report.h"

#define CENSUS_PROCESSES_MAX 200
#define CENSUS_GROUPS_MAX 60

/* A process, or a group of them. */
struct tally {
	struct process_id id; /* Of a process. */
	uint32_t pid;
	uint64_t n_processes; /* Of a group. */
	struct text *comm, *cgroup;
	uint64_t since, until; /* @until is 0 if it lasts. */
	uint64_t samples, frames;
	uint64_t importance;
};

/* It starts zeroed. */
struct census {
	ARRAY(struct tally *) processes; /* The most important first, and so are the groups. */
	ARRAY(struct tally *) groups;
	struct tally rest; /* All that are not among @processes, whether in a group or not. */
	struct tally all;
	uint64_t events;
	uint64_t since;
	struct log_time until;
	struct replaced replaced;
};

void census_done(struct census *census);
int census_take(struct census *census, const char *dir, const struct selection *selection,
		struct mmapd_error *err);
