/*
 * How fast a quantity grows, from readings that come when it has changed.
 *
 * A trend holds a bounded number of readings, and thins them out as more come. Its rate is the
 * median of the slopes between pairs of points (Theil-Sen), which a spike does not move.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"

#define TREND_POINTS_MAX 48

struct trend_point {
	uint64_t time, value;
};

/* It starts zeroed. */
struct trend {
	ARRAY(struct trend_point) points;
	uint64_t pause;	  /* Between the readings of a quantity that changes; 0 for a second. */
	uint64_t spacing; /* The least time between two, but for the last. */
};

void trend_done(struct trend *trend);

/* Times must not go back. Returns 0 or -ENOMEM. */
int trend_add(struct trend *trend, uint64_t time, uint64_t value);
void trend_forget_before(struct trend *trend, uint64_t time);

/*
 * Per second, over the second half of the time from its first reading to @now, since a start-up is
 * no trend. Gives that half's length, which is 0 if it is too short to tell.
 */
double trend_rate(const struct trend *trend, uint64_t now, uint64_t *ret_span);

/* Per second, of at most TREND_POINTS_MAX points. */
double median_slope(const struct trend_point *points, size_t n);
