/*
 * What a process mapped within a window and still has at its end, by who mapped it.
 *
 * Each page in the model keeps the time and stack of the call that mapped it, so the answer is a
 * sum over the address space at the window's end. Memory that was freed again is in no row.
 */
#pragma once

#include "profile/profile.h"
#include "replay/process.h"
#include "symbols/symbolizer.h"

struct growth_row {
	const struct profile_stack *stack; /* NULL where mappings are grouped by name. */
	struct file *file;		   /* Of the largest mapping; NULL if anonymous. */
	uint64_t largest;
	uint64_t bytes;
	int64_t count; /* Each part of a mapping that was split counts. */
	int64_t lines; /* Those of them that the kernel did not merge with a neighbour. */
	bool mixed;    /* Its mappings have several names. */
	bool split;    /* No new bytes: further parts of mappings from before the window. */
};

/* It starts zeroed. */
struct growth {
	ARRAY(struct growth_row) rows;
	struct profile names; /* Holds the rows' stacks. */
	uint64_t older_bytes; /* Mapped at the end, but not in the window. */
};

enum growth_order {
	GROWTH_BY_BYTES,
	GROWTH_BY_COUNT,
	GROWTH_BY_LINES,
};

void growth_done(struct growth *growth);

/* Reads all of @replay, which selects the process @pid alone and ends while that is alive. */
int growth_measure(struct replay *replay, uint32_t pid, struct symbolizer *symbolizer,
		   struct growth *growth, struct mmapd_error *err);

/* Largest first. */
void growth_sort(struct growth *growth, enum growth_order order);
