/*
 * Holdings that are over, in bounded number. Those that differ only in their amounts are summed.
 *
 * To make room, slices are merged in aligned runs whose length is a power of two. That keeps every
 * answer for a range of whole runs. Only when few runs are left, small holdings lose their site.
 */
#pragma once

#include "report/report.h"

/* All but the first two start zeroed. Functions return 0 or -ENOMEM. */
struct holding_sums {
	uint32_t n_slices;
	size_t limit;
	unsigned shift;	    /* Slices are merged in runs of 1 << this. */
	uint64_t threshold; /* Holdings of fewer bytes have lost their site. */
	struct hashset set;
};

void holding_sums_done(struct holding_sums *sums);
int holding_sums_add(struct holding_sums *sums, struct report_holding holding);

/* Doubles the runs, unless they are few. */
void holding_sums_ask_for_longer_runs(struct holding_sums *sums);

/* Hands them to @report. */
int holding_sums_finish(struct holding_sums *sums, struct report *report);
