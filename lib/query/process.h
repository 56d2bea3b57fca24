/* Finds the one process that a PID argument means. */
#pragma once

#include "query/replay.h"

struct found_process {
	struct process_id id;
	uint32_t pid;
	uint64_t since; /* Wall time at which it was first seen, or the start of the log. */
	uint64_t until; /* The last moment, up to the selection's end, at which it was alive. */
	bool ended;	/* It exited, or was no longer watched, just after @until. */
};

/*
 * The latest holder, in @selection's window, of the one pid, tid or process id in @selection's pid,
 * among those that the other filters take. -ESRCH if there is none.
 *
 * To ask about it alone: (struct selection){ .pid = found.id.text, .since = …, .until = … }.
 */
int process_find(const char *dir, const struct selection *selection, struct found_process *ret,
		 struct mmapd_error *err);
