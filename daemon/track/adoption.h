/* Takes in the processes that are met in mid-life. Each starts with its whole space in doubt. */
#pragma once

#include "track/discovery.h"

struct adoptee {
	uint32_t pid, tid;		      /* The thread is known to be alive. */
	const struct proc_snapshot *snapshot; /* May be NULL. */
	uint32_t parent_pid; /* These two are for want of a snapshot, and may be 0. */
	uint64_t start;
};

int adopt(struct discovery *discovery, struct adoptee found, struct tracked_process **ret);

/*
 * Finds the process of @record, which is taken in if it belongs, as is its thread. NULL for an
 * outsider. Can return -EAGAIN.
 */
int adopt_owner(struct discovery *discovery, const struct record *record,
		struct tracked_process **ret);
