#include "report/series.h"

#include <assert.h>
#include <string.h>

struct series_track {
	struct report_point now, peak;
	bool started;
};

void series_done(struct series *series)
{
	free(series->tracks);
}

static uint64_t sum_of(const uint64_t *parts, size_t n)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < n; i++)
		sum += parts[i];
	return sum;
}

/* Ends the track's slice. What it was left with lasts until the slice @next. */
static int close_slice(struct report *report, struct series_track *track, uint32_t next)
{
	struct report_point after = track->now;

	after.entity = track->peak.entity;
	after.slice = track->peak.slice;
	bool fell = memcmp(&after, &track->peak, sizeof(after)) != 0;

	if (array_push(&report->points, track->peak) < 0)
		return -ENOMEM;
	return ++after.slice < next && fell ? array_push(&report->points, after) : 0;
}

static int change(struct series *series, uint32_t entity, const struct report_point *from,
		  const struct report_point *to, bool only_mappings)
{
	struct series_track *track = &series->tracks[entity];
	struct report_point *now = &track->now, *peak = &track->peak;

	if (!track->started || to->slice > peak->slice) {
		if (track->started && close_slice(series->report, track, to->slice) < 0)
			return -ENOMEM;
		track->started = true;
		*peak = *now;
		peak->entity = entity;
		peak->slice = to->slice;
	}
	for (int kind = 0; kind < KIND_COUNT; kind++)
		now->bytes[kind] += to->bytes[kind] - from->bytes[kind];
	now->mappings += to->mappings - from->mappings;
	peak->mappings = MAX(peak->mappings, now->mappings);
	if (sum_of(now->bytes, KIND_COUNT) >= sum_of(peak->bytes, KIND_COUNT))
		memcpy(peak->bytes, now->bytes, sizeof(peak->bytes));
	if (only_mappings)
		return 0;

	for (int kind = 0; kind < RESIDENT_KIND_COUNT; kind++)
		now->resident[kind] += to->resident[kind] - from->resident[kind];
	now->swap_bytes += to->swap_bytes - from->swap_bytes;
	peak->swap_bytes = MAX(peak->swap_bytes, now->swap_bytes);
	if (sum_of(now->resident, RESIDENT_KIND_COUNT) >=
	    sum_of(peak->resident, RESIDENT_KIND_COUNT))
		memcpy(peak->resident, now->resident, sizeof(peak->resident));
	if (from->high_water && to->high_water > from->high_water)
		peak->high_water = MAX(peak->high_water, to->high_water);
	if (series->report->entities.items[entity].pid && to->mappings)
		peak->limits = now->limits = to->limits;
	return 0;
}

static void read_usage(struct report_point *point, const struct process *process)
{
	const struct event_usage *usage = &process->usage;

	point->resident[usage->peak_bytes ? RESIDENT_ANONYMOUS : RESIDENT_UNKNOWN] =
		usage_anonymous_bytes(usage);
	point->resident[RESIDENT_FILE] = usage->file_bytes;
	point->resident[RESIDENT_SHARED] = usage->shared_bytes;
	point->swap_bytes = usage->swap_bytes;
	point->limits = process->limits;
	/* The first mark that is read may be from before the recording, unless that saw the fork.
	 */
	point->high_water = usage->peak_bytes ?: !process->synthesized;
}

static int update(struct series *series, struct report_point *counted,
		  const struct report_point *fresh, bool only_mappings)
{
	assert(counted->entity < series->report->entities.n);
	if (!series->tracks)
		series->tracks = calloc(series->report->entities.n, sizeof(*series->tracks));
	if (!series->tracks)
		return -ENOMEM;

	int r = change(series, REPORT_EVERYTHING, counted, fresh, only_mappings);
	if (r == 0 && fresh->entity != REPORT_EVERYTHING)
		r = change(series, fresh->entity, counted, fresh, only_mappings);
	*counted = *fresh;
	return r;
}

static void read_mappings(struct report_point *point, const struct process *process)
{
	memcpy(point->bytes, process->memory->space.bytes, sizeof(point->bytes));
	point->mappings = process->memory->space.n_lines;
}

int series_update(struct series *series, struct report_point *counted,
		  const struct process *process)
{
	struct report_point fresh = { counted->entity, counted->slice };

	if (process) {
		read_mappings(&fresh, process);
		read_usage(&fresh, process);
	}
	return update(series, counted, &fresh, false);
}

int series_update_mappings(struct series *series, struct report_point *counted,
			   const struct process *process)
{
	struct report_point fresh = *counted;

	read_mappings(&fresh, process);
	return update(series, counted, &fresh, true);
}

int series_finish(struct series *series)
{
	struct report *report = series->report;

	for (size_t i = 0; series->tracks && i < report->entities.n; i++)
		if (series->tracks[i].started &&
		    close_slice(report, &series->tracks[i], report->n_slices) < 0)
			return -ENOMEM;
	return 0;
}
