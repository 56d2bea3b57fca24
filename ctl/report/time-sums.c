#include "report/time-sums.h"

void time_sums_done(struct time_sums *sums)
{
	idmap_free_values(&sums->set.by_hash);
}

static bool same_key(const void *item, const void *key)
{
	const struct time_sum *a = item, *b = key;

	return a->id == b->id && a->tag == b->tag;
}

int time_sums_add(struct time_sums *sums, struct time_sum entry)
{
	entry.tag &= ~UINT64_C(0) << sums->shift;

	uint64_t hash = hash_bytes(&entry.tag, sizeof(entry.tag), entry.id);
	struct time_sum *sum = hashset_find(&sums->set, hash, same_key, &entry);
	if (sum) {
		sum->count += entry.count;
		sum->weight += entry.weight;
		return 0;
	}
	sum = malloc(sizeof(*sum));
	if (!sum || hashset_add(&sums->set, hash, sum) < 0) {
		free(sum);
		return -ENOMEM;
	}
	*sum = entry;
	return 0;
}

int time_sums_limit(struct time_sums *sums, size_t limit, uint32_t min_runs)
{
	while (hashset_size(&sums->set) > limit && sums->n_slices >> sums->shift >= 2 * min_runs) {
		_cleanup_(time_sums_done) struct time_sums finer = *sums;
		const struct time_sum *entry;

		*sums = (struct time_sums){ finer.n_slices, finer.shift + 1 };
		HASHSET_FOREACH(&finer.set, entry)
			if (time_sums_add(sums, *entry) < 0)
				return -ENOMEM;
	}
	return 0;
}
