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

static uint64_t total_of(const struct report_point *point)
{
	uint64_t total = 0;

	for (int kind = 0; kind < KIND_COUNT; kind++)
		total += point->bytes[kind];
	return total;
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
		  const struct report_point *to)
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
	now->resident_bytes += to->resident_bytes - from->resident_bytes;
	now->mappings += to->mappings - from->mappings;

	if (total_of(now) >= total_of(peak))
		memcpy(peak->bytes, now->bytes, sizeof(peak->bytes));
	peak->resident_bytes = MAX(peak->resident_bytes, now->resident_bytes);
	peak->mappings = MAX(peak->mappings, now->mappings);
	return 0;
}

int series_update(struct series *series, struct report_point *counted,
		  const struct process *process)
{
	struct report_point fresh = { counted->entity, counted->slice };

	assert(counted->entity < series->report->entities.n);
	if (!series->tracks)
		series->tracks = calloc(series->report->entities.n, sizeof(*series->tracks));
	if (!series->tracks)
		return -ENOMEM;
	if (process) {
		memcpy(fresh.bytes, process->memory->space.bytes, sizeof(fresh.bytes));
		fresh.resident_bytes = process->usage.resident_bytes;
		fresh.mappings = process->memory->space.n_lines;
	}

	int r = change(series, REPORT_EVERYTHING, counted, &fresh);
	if (r == 0 && fresh.entity != REPORT_EVERYTHING)
		r = change(series, fresh.entity, counted, &fresh);
	*counted = fresh;
	return r;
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
