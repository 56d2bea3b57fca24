/*
 * The events that change an address space. The kernel shows a whole line of /proc/PID/maps, after
 * merging, and not what a call did. The event is the difference from the model, so that each page
 * keeps the birth and stack of its own call.
 *
 * No @line may lie in the model that is being changed.
 */
#pragma once

#include "track/processes.h"

/* Who or what changes mappings. */
struct cause {
	uint32_t tid; /* 0: it was read in /proc. */
	enum call call;
	struct stack *stack;
};

/* Maps a range of @line afresh. It is known to be the call's own range. */
int edit_put(struct tracked_process *process, const struct mapping *line, uint64_t start,
	     uint64_t end, struct cause cause);

/* The same, where a gap or polling may leave that open. */
int edit_put_guess(struct tracked_process *process, const struct mapping *line, uint64_t start,
		   uint64_t end, struct cause cause);

/* Makes a range of the model show @line. Returns how many events that took. */
int edit_overlay(struct tracked_process *process, const struct mapping *line, uint64_t start,
		 uint64_t end, struct cause cause);

/* Unless the cause is /proc, this also cleans the range. */
int edit_remove(struct tracked_process *process, uint64_t start, uint64_t end, struct cause cause);

/* How a range of @line differs from a space. */
struct difference {
	size_t n_holes;
	uint64_t hole_start, hole_end; /* The last one. */
	bool in_pages, in_permissions;
};

struct difference edit_compare(const struct space *space, const struct mapping *line,
			       uint64_t start, uint64_t end);

static inline bool difference_is_any(struct difference difference)
{
	return difference.n_holes || difference.in_pages || difference.in_permissions;
}
