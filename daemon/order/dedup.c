/* Each thread has a map from CPU and probe to the id of the source that counts. No id is 0. */
#include "order/dedup.h"

static void first_sources_free(struct idmap *first_sources)
{
	if (first_sources)
		idmap_done(first_sources);
	free(first_sources);
}

void dedup_done(struct dedup *dedup)
{
	struct idmap *first_sources;

	IDMAP_FOREACH(&dedup->threads, first_sources)
		first_sources_free(first_sources);
	idmap_done(&dedup->threads);
}

int dedup_is_repeat(struct dedup *dedup, const struct record *record)
{
	/* After a loss, a thread's number may have a new holder with other sources. */
	if (record->type == RECORD_GAP && !record->gap.samples_only)
		dedup_done(dedup);
	/* These do no harm twice, and a name can be given by another thread's source. */
	if (record->type == RECORD_GAP || record->type == RECORD_COMM)
		return 0;
	if (!record->source || !probe_can_be_per_task(record->source->probe))
		return 0;
	if (record->type == RECORD_EXIT) {
		first_sources_free(idmap_remove(&dedup->threads, record->tid));
		return 0;
	}
	if (record->type == RECORD_FORK)
		first_sources_free(idmap_remove(&dedup->threads, record->fork.tid));

	struct idmap *first_sources = idmap_get(&dedup->threads, record->tid);
	if (!first_sources) {
		first_sources = calloc(1, sizeof(*first_sources));
		if (!first_sources || idmap_put(&dedup->threads, record->tid, first_sources) < 0) {
			free(first_sources);
			return -ENOMEM;
		}
	}
	uint64_t slot = (uint64_t)record->source->cpu * PROBE_COUNT + record->source->probe;
	uint64_t id = idmap_get_number(first_sources, slot);
	if (id == record->source->id)
		return 0;

	const struct source *first = idmap_get(dedup->sources, id);
	if (first && (!first->closed_at || first->closed_at > record->time))
		return 1;
	return idmap_put_number(first_sources, slot, record->source->id);
}
