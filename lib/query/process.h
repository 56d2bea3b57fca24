/* Finds the one process that a PID argument means. */
#pragma once

#include "query/replay.h"

struct found_process {
	struct process_id id;
	uint32_t pid;
	uint64_t since; /* Wall time at which it was first seen, or the start of the log. */
	uint64_t until; /* The last moment, up to the selection's end, at which it was alive. */
	bool ended;	/* It exited, or was no longer watched, just after @until. */
	struct log_time first, last; /* @since and @until, as exact instants. */
};

/*
 * The latest holder, in @selection's window, of the one pid, tid or process id in @selection's pid,
 * among those that the other filters take. -ESRCH if there is none.
 */
int process_find(const char *dir, const struct selection *selection, struct found_process *ret,
		 struct mmapd_error *err);

/* The -ESRCH of that, for a caller whose own @replay met no process of @selection's pid. */
int process_not_found(const struct replay *replay, const struct selection *selection,
		      struct mmapd_error *err);

/* Selects that process alone, for the part of its life that lies @within. Borrows from @found. */
struct selection process_life(const struct found_process *found, const struct selection *within);
