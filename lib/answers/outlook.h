/* Where a process's memory is heading, and which limit it will meet first. */
#pragma once

#include "answers/trend.h"
#include "model/model.h"

/* It starts zeroed. */
struct memory_trends {
	struct trend resident, held, mapped, mappings;
	struct trend others; /* What the other processes hold under its cgroup's limit. */
	uint64_t below_limit_at,
		at_limit_since; /* Of the cgroup. The second is 0 while it is below. */
};

void memory_trends_done(struct memory_trends *trends);

/* These take what @process has now. They return 0 or -ENOMEM. */
int memory_trends_add_usage(struct memory_trends *trends, const struct process *process,
			    uint64_t time);
int memory_trends_add_mappings(struct memory_trends *trends, const struct process *process,
			       uint64_t time);
void memory_trends_forget_before(struct memory_trends *trends, uint64_t time);

/* Each rate is per second, and each span is what it was taken from, or 0 for no rate. */
struct memory_rates {
	uint64_t resident_span, mapped_span;
	double resident, held, mapped, mappings, others;
};

/* If it @has_died at its cgroup's limit, they are the rates at which it got there. */
struct memory_rates memory_trends_rates(const struct memory_trends *trends, uint64_t now,
					bool has_died);

struct limit_outlook {
	enum limit kind;      /* LIMIT_UNKNOWN if there is no such limit. */
	uint64_t value, used; /* In bytes or mappings. */
	uint64_t time_left;   /* Until it is met at the present rate; 0 for never. */
};

/* The kernel takes some of a cgroup's memory for itself, so processes never get all of it. */
static inline bool limit_is_reached(const struct limit_outlook *limit)
{
	return limit->kind &&
	       limit->used >= limit->value - (limit->kind == LIMIT_CGROUP ? limit->value / 32 : 0);
}

struct outlook {
	struct limit_outlook cgroup, address_space, map_count;
	struct limit_outlook
		memory; /* Of the first two, the one met first, or else with less room. */
};

/* The limit that is met first, or else that on memory. */
static inline const struct limit_outlook *outlook_nearest(const struct outlook *outlook)
{
	const struct limit_outlook *memory = &outlook->memory, *count = &outlook->map_count;

	return count->time_left && (!memory->time_left || count->time_left < memory->time_left)
		       ? count
		       : memory;
}

/* A process that has ended gets no forecast: pass zeroed @rates. */
struct outlook outlook_of(const struct process *process, uint64_t max_map_count,
			  const struct memory_rates *rates);
