/*
 * The records of births, exits and moves between cgroups.
 *
 * With BPF, the kernel decides at each fork whether the child is recorded, and keeps the births for
 * which a ring had no room. So no gap loses a descendant, or hides that a pid has a new holder.
 * Without BPF there are only perf's FORK records. Those always serve for threads.
 */
#pragma once

#include "track/discovery.h"

/* @parent is NULL for an outsider. */
int lineage_take_fork(struct discovery *discovery, struct tracked_process *parent,
		      const struct record *record);
int lineage_take_birth(struct discovery *discovery, const struct record *record);

/* These two can remove @process from the table. */
int lineage_take_move(struct tracked_process *process, const struct record *record);
int lineage_take_exit(struct discovery *discovery, struct tracked_process *process,
		      const struct record *record);
