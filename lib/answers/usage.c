#include "answers/usage.h"

#include "base/format.h"

#define DEFAULT_POINTS_MAX 40
#define TREND_POINTS_MIN 4

struct meter {
	struct usage *usage;
	struct replay *replay;
	uint64_t interval, due; /* Monotonic. */
	uint64_t peak_mappings, peak_bytes;
	size_t first_since_exec;
	struct memory_trends trends; /* Of resident memory. The rest are taken from the points. */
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

struct usage_point usage_point_of(const struct replay *replay, const struct process *process,
				  uint64_t monotonic)
{
	const struct space *space = &process->memory->space;
	struct usage_point point = {
		.wall = replay_wall_time(replay, monotonic),
		.monotonic = monotonic,
		.mappings = space->n_lines,
		.bytes = space_total_bytes(space),
		.usage = process->usage,
		.memory_limit = outlook_of(process, 0, &(struct memory_rates){ 0 }).memory,
		.peak_mappings = space->n_lines,
		.peak_bytes = space_total_bytes(space),
		.certain = model_is_certain(replay_model(replay), process),
	};

	memcpy(point.by_kind, space->bytes, sizeof(point.by_kind));
	return point;
}

static int add_point(struct meter *meter, const struct process *process, uint64_t monotonic)
{
	struct usage_point point = usage_point_of(meter->replay, process, monotonic);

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

static int add_reading(struct meter *meter)
{
	const struct process *process = measured(meter);

	return process ? memory_trends_add_usage(&meter->trends, process,
						 replay_instant(meter->replay)->monotonic)
		       : 0;
}

static int take_event(struct meter *meter, const struct event *event)
{
	if (event->pid != meter->usage->process.pid)
		return 0;
	if (event->type == EVENT_REFUSAL)
		meter->usage->refused_by |= 1U << event->refusal.limit;
	if (event->type == EVENT_EXEC) {
		meter->first_since_exec = meter->usage->points.n;
		memory_trends_done(&meter->trends);
	}
	return event->type == EVENT_USAGE ? replay_apply(meter->replay) ?: add_reading(meter) : 0;
}

static int read_life(struct meter *meter, uint64_t interval, struct mmapd_error *err)
{
	const struct event *event;

	int r = replay_next(meter->replay, &event, err);
	if (r >= 0)
		r = choose_interval(meter, interval, err);
	if (r < 0)
		return r;
	if (add_reading(meter) < 0)
		return error_no_memory(err);
	do {
		r = replay_next(meter->replay, &event, err);
		if (r < 0)
			return r;
		if (catch_up(meter) < 0 || (r == REPLAY_EVENT && take_event(meter, event) < 0))
			return error_no_memory(err);
	} while (r != REPLAY_END);

	const struct process *process = measured(meter);
	if (process && add_point(meter, process, meter->usage->process.last.monotonic) < 0)
		return error_no_memory(err);
	return replay_look_for_gaps(meter->replay, err);
}

static double slope(const struct usage_point *points, size_t n, bool of_bytes)
{
	struct trend_point chosen[TREND_POINTS_MAX];
	size_t step = (n + TREND_POINTS_MAX - 1) / TREND_POINTS_MAX, count = 0;

	for (size_t i = 0; i < n; i += step)
		chosen[count++] =
			(struct trend_point){ points[i].monotonic,
					      of_bytes ? points[i].bytes : points[i].mappings };
	return median_slope(chosen, count);
}

/* Start-up is no trend, so only the second half counts. */
static void find_outlook(const struct meter *meter)
{
	struct usage *usage = meter->usage;
	size_t n = (usage->points.n - meter->first_since_exec + 1) / 2;
	const struct usage_point *points = usage->points.items + usage->points.n - n;
	const struct process *process = measured(meter);

	usage->rates = memory_trends_rates(&meter->trends, usage->process.last.monotonic,
					   usage->process.has_died);
	if (n >= TREND_POINTS_MIN) {
		usage->rates.mapped_span = points[n - 1].monotonic - points[0].monotonic;
		usage->rates.mappings = slope(points, n, false);
		usage->rates.mapped = slope(points, n, true);
	}
	if (process)
		usage->outlook = outlook_of(process, usage->max_map_count,
					    usage->process.has_died ? &(struct memory_rates){ 0 }
								    : &usage->rates);
}

static void meter_done(struct meter *meter)
{
	memory_trends_done(&meter->trends);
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

	_cleanup_(meter_done) struct meter meter = { .usage = usage, .replay = replay };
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
	find_outlook(&meter);
	return 0;
}
