/* Finds the one process that a PID argument means. */
#pragma once

#include "replay/replay.h"

struct found_process {
	struct process_id id;
	uint32_t pid;
	struct log_time first;	   /* When it was first seen, or the start of the log. */
	struct log_time last;	   /* Its last moment alive, up to the selection's end. */
	bool ended;		   /* It exited, or was no longer watched, just after @last. */
	bool has_died;		   /* It has ended, and is known not to live on. */
	uint64_t unrecorded_until; /* The timeline's, unless it has @ended. */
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
