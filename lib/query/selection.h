/* Which processes and which stretch of time a question is about. */
#pragma once

#include "base/error.h"
#include "model/model.h"

/* Zeroed, it selects everything. A process has to meet every filter that is set. */
struct selection {
	const char *pid;       /* Pids, tids or process ids, separated by commas. */
	const char *comm;      /* A name or a shell pattern. */
	const char *unit;      /* Likewise; ".service" may be left out. Also a slice. */
	const char *cgroup;    /* A subtree. */
	const char *container; /* A name, or the start of an id. Pids are then the inner ones. */
	uint64_t since, until; /* Wall time, inclusive; 0 for the log's own start or end. */
};

/* Names one process among all hosts and boots. To users it is opaque. */
struct process_id {
	char text[48];
};

struct process_id process_id_of(const struct model *model, const struct process *process);

/* -EINVAL unless @list is fit for a selection's @pid. */
int selection_check_pids(const char *list, struct mmapd_error *err);

/* Whether a value meets a filter of the same name. The texts may be NULL. */
bool selection_takes_comm(const char *filter, const struct text *comm);
bool selection_takes_unit(const char *filter, const struct text *cgroup);
bool selection_takes_cgroup(const char *filter, const struct text *cgroup);
bool selection_takes_container(const char *filter, const struct text *cgroup);
