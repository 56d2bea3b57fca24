/*
 * Counts and weights, summed by an id and a report_tag(). There is one entry for each such pair.
 *
 * To bound their number, slices of time are merged in aligned runs whose length is a power of two.
 * Merging keeps the totals.
 */
#pragma once

#include "report/report.h"

struct time_sum {
	uint64_t tag;
	uint64_t count, weight;
	uint32_t id;
};

/* All but @n_slices starts zeroed. Functions return 0 or -ENOMEM. */
struct time_sums {
	uint32_t n_slices;
	unsigned shift; /* Slices are merged in runs of 1 << this. */
	struct hashset set;
};

void time_sums_done(struct time_sums *sums);

int time_sums_add(struct time_sums *sums, struct time_sum entry);

/* Merges slices until at most @limit sums are left, or fewer than twice @min_runs runs. */
int time_sums_limit(struct time_sums *sums, size_t limit, uint32_t min_runs);
