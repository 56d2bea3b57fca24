/*
 * For `growth`: what each process had at the start of the window, and what has happened to it since
 * that its address space does not show. What a process inherits, or has when it is found, is as old
 * as what came before the window.
 */
#pragma once

#include "replay/replay.h"

struct baseline {
	uint64_t process_start; /* Which holder of the pid it is of. */
	struct space space;
	struct space carried; /* The same pages, where mremap has put them since. */
	uint64_t newest;      /* A mapping that was born up to then is older than the window. */
	uint64_t since; /* And so is an allocation. 0 if the process came within the window. */
	bool is_being_found;
	struct space opened; /* What mprotect has made usable, with the time and stack of that. */
	struct space
		missed; /* Spans of time, not of addresses, in which --heap had no probes yet. */
};

/* By pid. It starts zeroed. */
struct baselines {
	struct idmap by_pid;
};

void baselines_done(struct baselines *baselines);

/* These take each step of the replay, and return 0 or -ENOMEM. The second may apply @event. */
int baselines_take_state(struct baselines *baselines, const struct replay *replay);
int baselines_take_event(struct baselines *baselines, struct replay *replay,
			 const struct event *event);

/* The last mprotect that made @mapping usable, whatever it was at the window's start; or NULL. */
const struct mapping *baseline_last_opening(const struct baseline *baseline,
					    const struct mapping *mapping);

/* The same, unless it was usable then. */
const struct mapping *baseline_opening(const struct baseline *baseline,
				       const struct mapping *mapping);

/* The call that is blamed for @mapping: itself, or its @opening, which may be NULL. */
static inline const struct mapping *baseline_maker(const struct baseline *baseline,
						   const struct mapping *mapping,
						   const struct mapping *opening)
{
	return opening && (opening->stack || mapping->born <= baseline->newest) ? opening : mapping;
}

/* Whether a mapping that was made usable by @call may hold blocks that --heap did not see. */
static inline bool baseline_missed(const struct baseline *baseline, const struct mapping *call)
{
	return space_find(&baseline->missed, call->born);
}
