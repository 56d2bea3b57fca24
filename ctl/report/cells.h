/* Sums by an id and a report_tag(), which can be made fewer by merging slices of time. */
#pragma once

#include "report/report.h"

struct cell {
	uint64_t tag;
	uint64_t count, weight;
	uint32_t id;
};

/* All but @n_slices starts zeroed. Functions return 0 or -ENOMEM. */
struct cells {
	uint32_t n_slices;
	unsigned shift; /* Slices are merged in runs of 1 << this. */
	struct hashset set;
};

void cells_done(struct cells *cells);

/* Leaves out a mapping that is there at the end of no run of slices. */
int cells_add(struct cells *cells, struct cell cell);

/* Merges slices until at most @limit cells are left, or fewer than twice @min_runs runs. */
int cells_limit(struct cells *cells, size_t limit, uint32_t min_runs);
