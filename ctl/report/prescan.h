/*
 * A quick first reading of the window, without mappings. It counts what there is, so that the
 * second reading can share out the page's room beforehand, and ranks processes by their samples,
 * lifetime and changes.
 *
 * The most important PRESCAN_PROCESSES_MAX are shown one by one, and the others are grouped by
 * name. Every process counts once in @all, and either is in @processes or counts in @rest.
 */
#pragma once

#include "answers/replaced.h"
#include "report/report.h"

#define PRESCAN_PROCESSES_MAX 200
#define PRESCAN_GROUPS_MAX 60

/* A process, or a group of them. */
struct process_stats {
	struct process_id id; /* Of a process. */
	uint32_t pid;
	uint64_t n_processes; /* Of a group. */
	struct text *comm, *cgroup;
	uint64_t since, until; /* @until is 0 if it lasts. */
	uint64_t samples, frames;
	uint64_t importance;
};

/* It starts zeroed. */
struct prescan {
	ARRAY(struct process_stats *)
	processes; /* The most important first, and so are the groups. */
	ARRAY(struct process_stats *) groups;
	struct process_stats
		rest; /* All that are not among @processes, whether in a group or not. */
	struct process_stats all;
	uint64_t events;
	uint64_t since;
	struct log_time until;
	struct replaced replaced;
};

void prescan_done(struct prescan *prescan);
int prescan_run(struct prescan *prescan, const char *dir, const struct selection *selection,
		struct mmapd_error *err);
