/*
 * Checks the samples against the kernel's count of CPU time, where events are per task. Such an
 * event starts a fresh period with each new task, and without privilege it takes no sample in the
 * kernel. The difference is logged as samples of a function named [unsampled].
 *
 * The events' counters give the total. A living process takes its part of that by its stat file.
 * What no living process takes was used by processes that have exited, and goes to their parent.
 * No more is ever logged than the counters show.
 */
#pragma once

#include "attach/attach-state.h"
#include "track/processes.h"

/* The readings for which living processes have the first claim. */
#define UNSAMPLED_READINGS 3

/* It starts zeroed but for the first two. */
struct unsampled {
	struct process_table *table;
	struct attach *attach;
	uint64_t read_at, counted; /* The last reading of the counters. */
	bool awaits_turn;
	uint64_t missing[UNSAMPLED_READINGS]; /* In all, by each of the last ones; newest first. */
	uint64_t logged;
	uint32_t heir; /* The parent of the process that exited last, if that was lately; else 0. */
	uint64_t exited_at;
};

/* The stack that stands for time of which nothing is known. */
int unsampled_stack(struct pool *pool, bool is_of_children, struct stack **ret);

int unsampled_tend(struct unsampled *unsampled);

/* @cpu_time is from the stat file of @process. */
int unsampled_take_count(struct unsampled *unsampled, struct tracked_process *process,
			 uint64_t cpu_time);

/* Before the last thread of @process exits. */
int unsampled_take_exit(struct unsampled *unsampled, struct tracked_process *process);

/* For the last snapshots of a recording. The samples that are still to come are few. */
void unsampled_read_now(struct unsampled *unsampled);

/* Logs all that is still missing. For the end of the recording. */
int unsampled_settle(struct unsampled *unsampled);
