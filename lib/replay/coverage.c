#include "replay/coverage.h"

#include <string.h>

#define RECORDED_EVERYTHING \
	(RECORDED_SAMPLES | RECORDED_FAULTS | RECORDED_MAP_STACKS | RECORDED_DATA | RECORDED_UNMAPS)

void coverage_done(struct coverage *coverage)
{
	free(coverage->gaps.items);
	*coverage = (struct coverage){ 0 };
}

int coverage_add_gap(struct coverage *coverage, const struct gap *gap)
{
	struct gap_totals *totals =
		gap->samples_only ? &coverage->sample_gaps : &coverage->mapping_gaps;

	/* A search that seeks back reads some stretches twice. */
	for (size_t i = 0; i < coverage->gaps.n && gap->until <= totals->until; i++) {
		const struct gap *known = &coverage->gaps.items[i];

		if (known->since == gap->since && known->until == gap->until &&
		    known->pid == gap->pid && known->cause == gap->cause &&
		    known->lost == gap->lost && known->samples_only == gap->samples_only)
			return 0;
	}
	totals->since = totals->count ? MIN(totals->since, gap->since) : gap->since;
	totals->until = MAX(totals->until, gap->until);
	totals->count++;
	totals->lost += gap->lost;
	totals->causes |= 1U << MIN(gap->cause, GAP_CAUSE_COUNT);
	return coverage->gaps.n < COVERAGE_GAPS_MAX ? array_push(&coverage->gaps, *gap) : 0;
}

void coverage_add_recording(struct coverage *coverage, const struct recording *recording)
{
	unsigned recorded = (recording->frequency ? RECORDED_SAMPLES : 0) |
			    (recording->fault_period ? RECORDED_FAULTS : 0) |
			    (recording->map_stacks_size ? RECORDED_MAP_STACKS : 0) |
			    (recording->no_data ? 0 : RECORDED_DATA) |
			    (recording->unmaps == UNMAPS_TRACE ? RECORDED_UNMAPS : 0);

	coverage->recorded_ever |= recorded;
	coverage->missing_ever |= RECORDED_EVERYTHING & ~recorded;
}

bool coverage_has_gap(const struct coverage *coverage, uint32_t pid, uint64_t since, uint64_t until)
{
	const struct gap_totals *totals = &coverage->mapping_gaps;

	if (totals->count == 0 || totals->since > until || totals->until < since)
		return false;
	if (coverage->gaps.n < totals->count + coverage->sample_gaps.count)
		return true;
	for (size_t i = 0; i < coverage->gaps.n; i++) {
		const struct gap *gap = &coverage->gaps.items[i];

		if (!gap->samples_only && (gap->pid == 0 || gap->pid == pid) &&
		    gap->since <= until && gap->until >= since)
			return true;
	}
	return false;
}

const char *coverage_doubt(const struct coverage *coverage)
{
	if (coverage->mapping_gaps.causes & 1U << GAP_DAMAGE)
		return ", though damage to the log may hide it";
	return coverage->mapping_gaps.count ? ", though a gap may hide it" : "";
}

struct coverage coverage_summary(const struct coverage *coverage)
{
	struct coverage summary = *coverage;

	memset(&summary.gaps, 0, sizeof(summary.gaps));
	return summary;
}

bool coverage_is_certain(const struct coverage *coverage, enum basis basis)
{
	bool are_mappings_doubtful =
		coverage->unsettled || (coverage->missing_ever & RECORDED_UNMAPS);

	return coverage->mapping_gaps.count == 0 &&
	       !((basis & BASIS_MAPPINGS) && are_mappings_doubtful) &&
	       !((basis & BASIS_SAMPLES) && coverage->sample_gaps.count);
}

int coverage_require(const struct coverage *coverage, unsigned what, struct mmapd_error *err)
{
	if (coverage->recorded_ever & what)
		return 0;
	return error_set(
		err, ENOMSG, "%s were not recorded at that time%s; run mmapd %s",
		recorded_name(what),
		coverage->recorded_ever | coverage->missing_ever ? "" : coverage_doubt(coverage),
		recorded_option(what));
}

const char *recorded_option(unsigned what)
{
	switch (what) {
	case RECORDED_SAMPLES:
		return "--frequency HZ";
	case RECORDED_FAULTS:
		return "--faults N";
	case RECORDED_MAP_STACKS:
		return "--map-stacks";
	case RECORDED_DATA:
		return "without --no-data";
	default:
		return "--unmaps=trace";
	}
}

const char *recorded_name(unsigned what)
{
	switch (what) {
	case RECORDED_SAMPLES:
		return "CPU samples";
	case RECORDED_FAULTS:
		return "page faults";
	case RECORDED_MAP_STACKS:
		return "the stacks of mappings";
	case RECORDED_DATA:
		return "data mappings";
	default:
		return "the calls that unmap";
	}
}
