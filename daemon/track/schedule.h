/*
 * When to read /proc: soon where something is in doubt, and otherwise as seldom as will do. These
 * only bring times forward, and keep the table's @next_due at or before each of them.
 */
#pragma once

#include "track/processes.h"

void schedule_maps(struct tracked_process *process, uint64_t when);

/* Its resident size, and the READ_* flags in @wanted. */
void schedule_facts(struct tracked_process *process, uint64_t when, unsigned wanted);

/* The process has run, or has mapped something. */
void schedule_activity(struct tracked_process *process, bool has_mapped);

void schedule_after_maps(struct tracked_process *process, const struct proc_snapshot *snapshot,
			 bool has_changed);
void schedule_after_facts(struct tracked_process *process, const struct proc_snapshot *snapshot);

/* With many processes, each has its turn more seldom: @each for every one, and at @least. */
static inline uint64_t pause_for_crowd(const struct process_table *table, uint64_t least,
				       uint64_t each)
{
	return MAX(least, table->by_pid.n * each);
}
