/*
 * The roll-up by function: what the stacks of ten minutes add up to, for each comm, cgroup and
 * pod. It only saves time. A reader uses it where it has as many samples as the rows that it
 * stands for, so one that is missing, partial or cut differently cannot make an answer wrong.
 */
#pragma once

#include "base/clock.h"
#include "fleet/chunk.h"

#define ROLLUP_SPAN (10 * MINUTE)

struct rollup_function {
	uint64_t id;
	uint32_t self, total;
	uint64_t self_cpu, total_cpu;
};

/* Texts belong to the pool of the round that read them, which they keep alive. */
struct rollup_group {
	uint64_t id;
	struct row_owner owner; /* One of its processes. */
	uint64_t since, until, samples, cpu;
	ARRAY(struct rollup_function) functions; /* By id. */
};

/* It starts zeroed. */
struct rollup {
	struct idmap groups;
	size_t n_functions;
	ARRAY(struct rollup_function) scratch;
};

/* Leaves it zeroed. */
void rollup_done(struct rollup *rollup);

/* Adds the @n stacks of @profile_row. @ids has the id of each of their functions. 0 or -ENOMEM. */
int rollup_add(struct rollup *rollup, const struct profile_row *profile_row,
	       struct profile_stack *const *stacks, size_t n, const uint64_t *ids,
	       size_t n_functions);
