#include "answers/trend.h"

#include <assert.h>
#include <string.h>

#include "base/clock.h"

#define READINGS_MAX 128
#define SPAN_MIN (200 * MSEC)

static uint64_t reading_pause(const struct trend *trend)
{
	return trend->pause ?: SECOND;
}

/* After a longer silence, the quantity has stood still. */
static uint64_t silence_max(const struct trend *trend)
{
	return 3 * reading_pause(trend);
}

void trend_done(struct trend *trend)
{
	free(trend->points.items);
	*trend = (struct trend){ 0 };
}

static void thin_out(struct trend *trend)
{
	struct trend_point *points = trend->points.items;
	size_t n = 1;

	trend->spacing =
		(points[trend->points.n - 1].time - points[0].time) / (READINGS_MAX / 2) + 1;
	for (size_t i = 1; i < trend->points.n; i++)
		if (points[i].time - points[n - 1].time >= trend->spacing ||
		    i + 1 == trend->points.n)
			points[n++] = points[i];
	trend->points.n = n;
}

static int append(struct trend *trend, struct trend_point point)
{
	const struct trend_point *points = trend->points.items;
	size_t n = trend->points.n;

	/* The last point gives way if it is close to the one before, unless a standstill follows.
	 */
	if (n >= 2 && points[n - 1].time - points[n - 2].time < trend->spacing &&
	    point.time - points[n - 1].time <= trend->spacing)
		trend->points.n--;
	else if (n == READINGS_MAX)
		thin_out(trend);
	return array_push(&trend->points, point);
}

int trend_add(struct trend *trend, uint64_t time, uint64_t value)
{
	struct trend_point last = trend->points.n ? trend->points.items[trend->points.n - 1]
						  : (struct trend_point){ time };
	int r = time > last.time + silence_max(trend)
			? append(trend,
				 (struct trend_point){ time - reading_pause(trend), last.value })
			: 0;

	return r < 0 ? r : append(trend, (struct trend_point){ MAX(time, last.time), value });
}

void trend_forget_before(struct trend *trend, uint64_t time)
{
	struct trend_point *points = trend->points.items;
	size_t old = 0;

	while (old + 1 < trend->points.n && points[old + 1].time <= time)
		old++;
	if (old)
		memmove(points, points + old, (trend->points.n -= old) * sizeof(*points));
	if (trend->points.n)
		points[0].time = MAX(points[0].time, time);
}

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return COMPARE(x, y);
}

double median_slope(const struct trend_point *points, size_t n)
{
	double slopes[TREND_POINTS_MAX * TREND_POINTS_MAX / 2];
	size_t count = 0;

	assert(n <= TREND_POINTS_MAX);
	for (const struct trend_point *a = points; a < points + n; a++)
		for (const struct trend_point *b = a + 1; b < points + n; b++)
			slopes[count++] = ((double)b->value - (double)a->value) * SECOND /
					  (double)MAX(b->time - a->time, 1);
	qsort(slopes, count, sizeof(*slopes), compare_doubles);
	return count ? slopes[(count - 1) / 2] : 0;
}

/* On the line between the readings on either side. */
static uint64_t value_at(const struct trend *trend, uint64_t time)
{
	const struct trend_point *before = trend->points.items,
				 *last = before + trend->points.n - 1;

	while (before < last && before[1].time <= time)
		before++;
	if (before == last)
		return last->value;

	double part = (double)(time - before->time) / (double)(before[1].time - before->time);
	return (uint64_t)MIN(
		(1 - part) * (double)before->value + part * (double)before[1].value + 0.5, 1e19);
}

double trend_rate(const struct trend *trend, uint64_t now, uint64_t *ret_span)
{
	struct trend_point grid[TREND_POINTS_MAX / 2];

	*ret_span = 0;
	if (trend->points.n == 0)
		return 0;

	const struct trend_point *last = &trend->points.items[trend->points.n - 1];
	uint64_t end =
		trend->points.n == 1 || now < last->time || now > last->time + silence_max(trend)
			? now
			: last->time;
	uint64_t span = saturating_sub(end, trend->points.items[0].time) / 2;
	if (span < SPAN_MIN)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(grid); i++) {
		grid[i].time = end - span + span / (ARRAY_SIZE(grid) - 1) * i;
		grid[i].value = value_at(trend, grid[i].time);
	}
	*ret_span = span;
	return median_slope(grid, ARRAY_SIZE(grid));
}
