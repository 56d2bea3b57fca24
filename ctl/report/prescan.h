/*
 * A quick first reading of the window, without mappings. It counts what there is, so that the
 * second reading can share out the page's room beforehand, and ranks processes in several ways.
 *
 * The PRESCAN_PROCESSES_MAX that come first in any of those are shown one by one, and the others
 * are grouped by name. Every process counts once in @all, and either is in @processes or counts in
 * @rest.
 */
#pragma once

#include "answers/replaced.h"
#include "report/report.h"

#define PRESCAN_PROCESSES_MAX 200
#define PRESCAN_GROUPS_MAX 60

/* The ways in which a process can matter. */
enum merit {
	MERIT_ACTIVITY, /* Samples, lifetime and changes. */
	MERIT_PEAK,	/* The most by which its mappings had grown. */
	MERIT_GROWTH,	/* And by how much they had in the end. */
	MERIT_RESIDENT, /* By how much its resident memory grew. */
	MERIT_TROUBLE,	/* It crashed, was killed or was refused memory. */
	MERIT_COUNT,
};

/* A process, or a group of them. */
struct process_stats {
	struct process_id id; /* Of a process. */
	uint32_t pid, ppid;
	uint64_t n_processes; /* Of a group. */
	struct text *comm, *cgroup, *parent_comm;
	struct pod pod;
	uint64_t started, since, until; /* @until is 0 if it lasts. */
	uint64_t samples, frames;
	uint64_t first_resident;
	uint64_t merits[MERIT_COUNT];
	size_t rank; /* Its best place by any of them. */
};

struct minor_process {
	uint32_t pid;
	struct text *comm;
};

/* It starts zeroed. */
struct prescan {
	/* The most important first, and so are the groups. */
	ARRAY(struct process_stats *) processes;
	ARRAY(struct process_stats *) groups;
	/* All that are not among @processes, whether in a group or not; and the first of those. */
	struct process_stats rest;
	ARRAY(struct minor_process) minors;
	struct process_stats all;
	uint64_t events;
	uint64_t since;
	struct log_time until;
	struct replaced replaced;
};

void prescan_done(struct prescan *prescan);
int prescan_run(struct prescan *prescan, const char *dir, const struct selection *selection,
		struct mmapd_error *err);
