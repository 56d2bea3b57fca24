/* What following its heap costs a process, and whether that is too much. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It starts zeroed. Times are nanoseconds. */
struct heap_cost {
	uint64_t time; /* In the probes so far. */
	uint64_t checked_at, time_at_check, cpu_time_at_check;
	uint64_t excessive_since; /* Or 0. */
	double share;		  /* Of its CPU time, between the last two checks. */
};

bool heap_cost_is_due(const struct heap_cost *cost, uint64_t now);

/* Takes the process's @cpu_time. Returns whether the share has been above @limit for some seconds.
 */
bool heap_cost_check(struct heap_cost *cost, uint64_t now, uint64_t cpu_time, double limit);
