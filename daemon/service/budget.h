/*
 * Keeps the daemon's CPU time inside --budget, as a pure function of what it has used. A burst is
 * paid off later, so only a lasting excess costs detail. Each level gives up more: samples first,
 * then tracing.
 */
#pragma once

#include "base/clock.h"
#include "util/settings.h"

#define BUDGET_WINDOW SECOND

enum budget_level {
	BUDGET_FULL,
	BUDGET_QUARTER,	  /* Of the CPU and fault samples. */
	BUDGET_SIXTEENTH, /* And no stacks of mappings. */
	BUDGET_POLLING,
};

struct cpu_times {
	uint64_t total;
	uint64_t on_events; /* Of that, the main thread's: not /proc, nor storing symbols. */
};

/* It starts zeroed. */
struct budget {
	enum budget_level level;
	uint64_t measured_at;
	struct cpu_times times;
	double debt;  /* Nanoseconds of CPU time beyond the budget. */
	double cores; /* What was used in the last window. */
	uint64_t calm_since, changed_at;
	unsigned relapses;
	bool recovering;
};

/* @wanted, less what @level gives up. */
struct settings budget_apply(const struct settings *wanted, enum budget_level level);

/* Takes the CPU time used so far, once a window. Returns whether the level has changed. */
bool budget_update(struct budget *budget, const struct settings *wanted, uint64_t now,
		   struct cpu_times times);
