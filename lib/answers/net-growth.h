/*
 * By how much each row of `growth` rose or fell within a window: what a process has at the end,
 * less what it had at the start. Unlike growth itself, that adds up over adjacent windows.
 *
 * A row depends on the model alone, so a reading from any checkpoint gives the same one. That is
 * why reserved addresses do not count, and pages that mprotect opens stay with the call that mapped
 * them.
 */
#pragma once

#include "answers/growth.h"

/* The events that changed a process's memory. Times are wall times. */
struct memory_changes {
	uint64_t n, since, until;
};

/* Sees each process whose memory changed, at its end or the window's. Returns 0 or -ENOMEM. */
typedef int (*change_sink)(void *context, const struct process *process,
			   struct memory_changes changes);

/* It must not move. Functions return 0 or -ENOMEM. */
struct net_growth {
	struct growth levels; /* Two processes for each that changed: before, and after. */
	struct growth_count counting;
	struct idmap starts; /* By pid. */
	bool is_stopped;
	change_sink tell;
	void *context;
};

int net_growth_start(struct net_growth *net, struct replay *replay, change_sink tell,
		     void *context);
void net_growth_done(struct net_growth *net);

/* Takes each event before it is applied. */
int net_growth_take(struct net_growth *net, const struct event *event);

/* Ends the window here. Later events only give names to generated code. */
int net_growth_stop(struct net_growth *net);

/*
 * Adds the changes to @profile, whose counts and weights are then int64_t, and may be 0. An owner's
 * tag is the number of its process among those that were told, its tid is an enum growth_kind, and
 * its comm is the pool's name or the path.
 */
int net_growth_finish(struct net_growth *net, struct symbolizer *symbolizer,
		      struct profile *profile);
