#include "answers/usage.h"

#include "base/format.h"

#define DEFAULT_POINTS_MAX 40
#define TREND_POINTS_MIN 4
#define TREND_POINTS_MAX 48
#define FORECAST_MAX (3650 * DAY)

struct meter {
	struct usage *usage;
	struct replay *replay;
	uint64_t interval, due; /* Monotonic. */
	uint64_t peak_mappings, peak_bytes;
	size_t first_since_exec;
};

void usage_done(struct usage *usage)
{
	free(usage->points.items);
	*usage = (struct usage){ 0 };
}

static uint64_t round_interval(uint64_t span)
{
	static const uint64_t steps[] = {
		100 * USEC, 200 * USEC, 500 * USEC,  MSEC,	  2 * MSEC,    5 * MSEC,
		10 * MSEC,  20 * MSEC,	50 * MSEC,   100 * MSEC,  200 * MSEC,  500 * MSEC,
		SECOND,	    2 * SECOND, 5 * SECOND,  10 * SECOND, 30 * SECOND, MINUTE,
		2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR,	       2 * HOUR,
		6 * HOUR,   12 * HOUR,
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (span / steps[i] < DEFAULT_POINTS_MAX)
			return steps[i];
	return (span / DAY / DEFAULT_POINTS_MAX + 1) * DAY;
}

static const struct process *measured(const struct meter *meter)
{
	const struct process *process =
		model_process(replay_model(meter->replay), meter->usage->process.pid);

	return replay_selects(meter->replay, process) ? process : NULL;
}

static int add_point(struct meter *meter, const struct process *process, uint64_t monotonic)
{
	const struct space *space = &process->memory->space;
	struct usage_point point = {
		.wall = replay_wall_time(meter->replay, monotonic),
		.monotonic = monotonic,
		.mappings = space->n_lines,
		.bytes = space_total_bytes(space),
		.resident_bytes = process->resident_bytes,
		.certain = model_is_certain(replay_model(meter->replay), process),
	};

	memcpy(point.by_kind, space->bytes, sizeof(point.by_kind));
	point.peak_mappings = MAX(meter->peak_mappings, point.mappings);
	point.peak_bytes = MAX(meter->peak_bytes, point.bytes);
	meter->peak_mappings = meter->peak_bytes = 0;
	return array_push(&meter->usage->points, point);
}

/* The model has been as it is since the step before, so it serves every point due until now. */
static int catch_up(struct meter *meter)
{
	const struct process *process = measured(meter);
	uint64_t now =
		MIN(replay_instant(meter->replay)->monotonic, meter->usage->process.last.monotonic);

	for (; meter->due < now; meter->due += meter->interval)
		if (process && add_point(meter, process, meter->due) < 0)
			return -ENOMEM;
	if (process) {
		meter->peak_mappings = MAX(meter->peak_mappings, process->memory->space.n_lines);
		meter->peak_bytes =
			MAX(meter->peak_bytes, space_total_bytes(&process->memory->space));
	}
	return 0;
}

static int choose_interval(struct meter *meter, uint64_t wanted, struct mmapd_error *err)
{
	const struct log_time *start = replay_instant(meter->replay);
	uint64_t span = saturating_sub(meter->usage->process.last.monotonic, start->monotonic);

	meter->interval = wanted ? MIN(wanted, (uint64_t)INT64_MAX) : round_interval(span);
	meter->due = start->monotonic + meter->interval - start->wall % meter->interval;
	if (span / meter->interval < USAGE_POINTS_MAX)
		return 0;
	return error_set(err, E2BIG,
			 "an interval of %s makes more than %d points in %s; "
			 "take a longer one, or a shorter window",
			 format_span(wanted).text, USAGE_POINTS_MAX, format_span(span).text);
}

static int read_life(struct meter *meter, uint64_t interval, struct mmapd_error *err)
{
	const struct event *event;

	int r = replay_next(meter->replay, &event, err);
	if (r >= 0)
		r = choose_interval(meter, interval, err);
	if (r < 0)
		return r;
	do {
		r = replay_next(meter->replay, &event, err);
		if (r < 0)
			return r;
		if (catch_up(meter) < 0)
			return error_no_memory(err);
		if (r == REPLAY_EVENT && event->type == EVENT_EXEC &&
		    event->pid == meter->usage->process.pid)
			meter->first_since_exec = meter->usage->points.n;
	} while (r != REPLAY_END);

	const struct process *process = measured(meter);
	if (process && add_point(meter, process, meter->usage->process.last.monotonic) < 0)
		return error_no_memory(err);
	return replay_look_for_gaps(meter->replay, err);
}

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return COMPARE(x, y);
}

/* The median of the slopes between pairs of points (Theil-Sen): a spike does not move it. */
static double slope(const struct usage_point *points, size_t n, bool of_bytes)
{
	double slopes[TREND_POINTS_MAX * TREND_POINTS_MAX / 2];
	size_t step = (n + TREND_POINTS_MAX - 1) / TREND_POINTS_MAX, count = 0;

	for (size_t i = 0; i < n; i += step) {
		for (size_t j = i + step; j < n; j += step) {
			const struct usage_point *a = &points[i], *b = &points[j];
			double rise = of_bytes ? (double)b->bytes - (double)a->bytes
					       : (double)b->mappings - (double)a->mappings;

			slopes[count++] =
				rise * SECOND / (double)MAX(b->monotonic - a->monotonic, 1);
		}
	}
	qsort(slopes, count, sizeof(*slopes), compare_doubles);
	return count ? slopes[(count - 1) / 2] : 0;
}

/* Start-up is no trend, so only the second half counts. */
static void find_trend(struct usage *usage, size_t first)
{
	size_t n = (usage->points.n - first + 1) / 2;
	if (n < TREND_POINTS_MIN)
		return;

	const struct usage_point *points = usage->points.items + usage->points.n - n;
	const struct usage_point *last = &points[n - 1];
	usage->trend_span = last->monotonic - points[0].monotonic;
	usage->mappings_per_second = slope(points, n, false);
	usage->bytes_per_second = slope(points, n, true);
	if (usage->mappings_per_second <= 0 || usage->max_map_count == 0)
		return;

	double left = (double)saturating_sub(usage->max_map_count, last->mappings) /
		      usage->mappings_per_second * SECOND;
	if (left < (double)FORECAST_MAX)
		usage->limit_at = last->wall + (uint64_t)left;
}

int usage_measure(struct usage *usage, const char *dir, const struct selection *selection,
		  const struct usage_options *options, struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;

	int r = process_find(dir, selection, &usage->process, err);
	if (r < 0)
		return r;
	struct selection life = process_life(&usage->process, selection);
	r = replay_open(dir, &life, &replay, err);
	if (r < 0)
		return r;
	replay_focus(replay, usage->process.pid);
	replay_set_progress(replay, options->tell, options->tell_context);

	struct meter meter = { .usage = usage, .replay = replay };
	const struct coverage *coverage = replay_coverage(replay);
	r = read_life(&meter, options->interval, err);
	if (r >= 0)
		r = coverage_require(coverage, RECORDED_DATA, err);
	if (r < 0)
		return r;
	if (usage->points.n == 0)
		return process_not_found(replay, selection, err);

	for (size_t i = 0; i < usage->points.n; i++) {
		struct usage_point *point = &usage->points.items[i];

		point->certain &=
			!coverage_has_gap(coverage, usage->process.pid, point->wall, point->wall);
	}
	usage->coverage = coverage_summary(coverage);
	usage->max_map_count = replay_model(replay)->recording.max_map_count;
	find_trend(usage, meter.first_since_exec);
	return 0;
}
