/* Where a process's memory is heading, and which limit it will meet first. */
#pragma once

#include "answers/trend.h"
#include "model/model.h"

/* It starts zeroed. */
struct memory_trends {
	struct trend resident, held, mapped, mappings;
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
	double resident, held, mapped, mappings;
};

struct memory_rates memory_trends_rates(const struct memory_trends *trends, uint64_t now);

struct limit_outlook {
	enum limit kind;      /* LIMIT_UNKNOWN if there is no such limit. */
	uint64_t value, used; /* In bytes or mappings. */
	uint64_t time_left;   /* Until it is met at the present rate; 0 for never. */
};

struct outlook {
	struct limit_outlook cgroup, address_space, map_count;
	struct limit_outlook
		memory; /* Of the first two, the one met first, or else with less room. */
};

/* A process that has ended gets no forecast: pass zeroed @rates. */
struct outlook outlook_of(const struct process *process, uint64_t max_map_count,
			  const struct memory_rates *rates);
