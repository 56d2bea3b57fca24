/*
 * Keeps the log's word on an address space in step with its dirty ranges: while it is in doubt, the
 * model says that it is uncertain, and a snapshot is due or under way.
 *
 * An audit compares an exact space with /proc. It borrows the dirty ranges to tell what records
 * have touched meanwhile, and is no doubt.
 */
#pragma once

#include "track/processes.h"

/* The range may have changed unseen until @until. For a space that the log calls uncertain. */
int certainty_note(struct tracked_process *process, uint64_t start, uint64_t end, uint64_t until);

/* The same, with a gap if the space was certain. */
int certainty_lose(struct tracked_process *process, uint64_t start, uint64_t end,
		   struct event_gap gap);

/* The same, for a change of this moment that no record describes. */
int certainty_lose_now(struct tracked_process *process, uint64_t start, uint64_t end);

/* A record contradicts the model, which has been wrong since some time after the last check. */
int certainty_contradict(struct tracked_process *process);

/* A record has just told what is in the range. */
static inline int certainty_clean(struct tracked_process *process, uint64_t start, uint64_t end)
{
	const struct track_context *context = process->context;
	struct mm_state *mm = process->mm;

	if (!dirty_any(&mm->dirty) || context->now <= MAX(mm->blind_until, context->blind_until))
		return 0;
	return dirty_remove(&mm->dirty, start, end);
}

/* Comes before every change, and begins an audit whose time has come. */
int certainty_before_change(struct tracked_process *process);

/* The model's size as the kernel counts it in mm->total_vm, which leaves out [vsyscall]. */
uint64_t certainty_modelled_bytes(const struct tracked_process *process);

/* Checks an exact space's size, with @held_bytes that are not in the model yet. */
int certainty_check_size(struct tracked_process *process, uint64_t total_pages,
			 uint64_t held_bytes);
