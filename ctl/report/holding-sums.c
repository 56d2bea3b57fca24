#include "report/holding-sums.h"

#include <string.h>

#define RUNS_MIN 12
#define FIRST_THRESHOLD (16 * KIB)
#define LARGE_THRESHOLD (256 * MIB)
/* What lasts to the end is in the answer for the whole report, and so is given up last. */
#define LASTING_FAVOUR 64
#define KEY_SIZE offsetof(struct report_holding, count)

void holding_sums_done(struct holding_sums *sums)
{
	idmap_free_values(&sums->set.by_hash);
}

static bool same_key(const void *item, const void *key)
{
	return memcmp(item, key, KEY_SIZE) == 0;
}

/* Returns whether any range of whole runs still has it. */
static bool coarsen(const struct holding_sums *sums, struct report_holding *holding)
{
	uint64_t run = 1U << sums->shift;
	bool lasts = holding->until == sums->n_slices;

	holding->from &= (uint16_t) ~(run - 1);
	holding->until &= lasts ? UINT16_MAX : (uint16_t) ~(run - 1);
	holding->young_from = (uint16_t)align_up(holding->young_from, run);
	holding->young_until = (uint16_t)align_up(holding->young_until, run);
	if (holding->bytes < sums->threshold / (lasts ? LASTING_FAVOUR : 1))
		holding->site = SITE_OTHER;
	return holding->from < holding->until &&
	       (!(holding->flags & HOLDING_OPENED) || holding->young_from < holding->young_until);
}

static int add(struct holding_sums *sums, struct report_holding holding)
{
	if (!coarsen(sums, &holding))
		return 0;

	uint64_t hash = hash_bytes(&holding, KEY_SIZE, 0);
	struct report_holding *sum = hashset_find(&sums->set, hash, same_key, &holding);
	if (sum) {
		sum->count += holding.count;
		sum->bytes += holding.bytes;
		return 0;
	}
	sum = malloc(sizeof(*sum));
	if (!sum || hashset_add(&sums->set, hash, sum) < 0) {
		free(sum);
		return -ENOMEM;
	}
	*sum = holding;
	return 0;
}

static int sum_again(struct holding_sums *sums)
{
	_cleanup_(holding_sums_done) struct holding_sums finer = *sums;
	const struct report_holding *holding;

	sums->set = (struct hashset){ 0 };
	HASHSET_FOREACH(&finer.set, holding)
		if (add(sums, *holding) < 0)
			return -ENOMEM;
	return 0;
}

void holding_sums_ask_for_longer_runs(struct holding_sums *sums)
{
	sums->shift += sums->n_slices >> sums->shift >= 2 * RUNS_MIN;
}

int holding_sums_add(struct holding_sums *sums, struct report_holding holding)
{
	int r = add(sums, holding);

	while (r == 0 && hashset_size(&sums->set) > sums->limit &&
	       sums->threshold < UINT64_MAX / 4) {
		uint32_t runs = sums->n_slices >> sums->shift;

		if (runs >= 2 * RUNS_MIN || (runs > 0 && sums->threshold >= LARGE_THRESHOLD))
			sums->shift++;
		else
			sums->threshold = MAX(4 * sums->threshold, FIRST_THRESHOLD);
		r = sum_again(sums);
	}
	return r;
}

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, KEY_SIZE);
}

int holding_sums_finish(struct holding_sums *sums, struct report *report)
{
	const struct report_holding *holding;
	int r = sum_again(sums);

	HASHSET_FOREACH(&sums->set, holding)
		r = r ?: array_push(&report->holdings, *holding);
	array_sort(&report->holdings, compare_keys);
	report->holdings_shift = sums->shift;
	if (r < 0 || !sums->threshold)
		return r;
	return array_push(
		&report->notes,
		report_keep(report,
			    "Aggregated: where a stack holds less than %s, that may be shown "
			    "as [other]. mmapctl growth has it all.",
			    format_size(sums->threshold).text));
}
