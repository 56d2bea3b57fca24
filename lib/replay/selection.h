/* Which processes and which stretch of time a question is about. */
#pragma once

#include <string.h>

#include "base/error.h"
#include "log/reader.h"
#include "model/model.h"

/* Zeroed, it selects everything. A process has to meet every filter that is set. */
struct selection {
	const char *pid;       /* Pids, tids or process ids, separated by commas. */
	const char *comm;      /* A name or a shell pattern. */
	const char *unit;      /* Likewise; ".service" may be left out. Also a slice. */
	const char *cgroup;    /* A subtree. */
	const char *container; /* A name, or the start of an id. Pids are then the inner ones. */
	const char *pod, *namespace_name; /* Names or shell patterns. */
	uint64_t since, until; /* Wall time, inclusive; 0 for the log's own start or end. */
	/*
	 * A clock that is set back shows a time twice. These pin down which instant is meant. Each
	 * counts only if it has a monotonic time, and its wall time is that of the field above.
	 */
	struct log_time exact_since, exact_until;
	/* For a window that was narrowed to the log: the timeline's, of the window as asked. */
	uint64_t unrecorded_until;
	bool follows; /* The window may start after the present end of the log. */
};

static inline bool selection_has_name_filter(const struct selection *selection)
{
	return selection->comm || selection->unit || selection->cgroup || selection->container ||
	       selection->pod || selection->namespace_name;
}

/* Whether it has one pid, tid or process id, and no list of them. */
static inline bool selection_is_one_process(const struct selection *selection)
{
	return selection->pid && !strchr(selection->pid, ',');
}

/* Whether its window ends before it starts. */
bool selection_is_backwards(const struct selection *selection);

/*
 * Makes an open window start where a baseline ends, since one that held it would blur every change.
 */
static inline void selection_start_after(struct selection *selection, uint64_t baseline_until)
{
	if (!selection->since && baseline_until &&
	    (!selection->until || selection->until > baseline_until))
		selection->since = baseline_until + 1;
}

/* Whether a selection may take the event's process after it, though it did not before. */
static inline bool event_names_process(const struct event *event)
{
	return event->type == EVENT_FORK || event->type == EVENT_EXEC ||
	       event->type == EVENT_COMM || event->type == EVENT_CGROUP;
}

/* Names one process among all hosts and boots. To users it is opaque. */
struct process_id {
	char text[48];
};

struct process_id process_id_of(const struct model *model, const struct process *process);

/* How many items @list has; -EINVAL unless it is fit for a selection's @pid. */
int selection_check_pids(const char *list, struct mmapd_error *err);

/* Whether a value meets a filter of the same name. The texts may be NULL. */
bool selection_takes_comm(const char *filter, const struct text *comm);
bool selection_takes_unit(const char *filter, const struct text *cgroup);
bool selection_takes_cgroup(const char *filter, const struct text *cgroup);
bool selection_takes_container(const char *filter, const struct text *cgroup);

/* For a pod's name, and for its namespace. */
bool selection_takes_name(const char *filter, const struct text *name);
