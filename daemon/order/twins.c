/* Each thread has a map from CPU and probe to the id of the source that counts. No id is 0. */
#include "order/twins.h"

static void voices_free(struct idmap *voices)
{
	if (voices)
		idmap_done(voices);
	free(voices);
}

void twins_done(struct twins *twins)
{
	struct idmap *voices;

	IDMAP_FOREACH(&twins->threads, voices)
		voices_free(voices);
	idmap_done(&twins->threads);
}

int twins_repeats(struct twins *twins, const struct record *record)
{
	/* After a loss, a thread's number may have a new holder with other sources. */
	if (record->type == RECORD_GAP && !record->gap.samples_only)
		twins_done(twins);
	/* These do no harm twice, and a name can be given by another thread's source. */
	if (!record->source || record->type == RECORD_GAP || record->type == RECORD_COMM)
		return 0;
	if (record->type == RECORD_EXIT) {
		voices_free(idmap_remove(&twins->threads, record->tid));
		return 0;
	}
	if (record->type == RECORD_FORK)
		voices_free(idmap_remove(&twins->threads, record->fork.tid));

	struct idmap *voices = idmap_get(&twins->threads, record->tid);
	if (!voices) {
		voices = calloc(1, sizeof(*voices));
		if (!voices || idmap_put(&twins->threads, record->tid, voices) < 0) {
			free(voices);
			return -ENOMEM;
		}
	}
	uint64_t slot = (uint64_t)record->source->cpu * PROBE_COUNT + record->probe;
	uint64_t id = idmap_get_number(voices, slot);
	if (id == record->source->id)
		return 0;

	const struct source *first = idmap_get(twins->sources, id);
	if (first && (!first->closed_at || first->closed_at > record->time))
		return 1;
	return idmap_put_number(voices, slot, record->source->id);
}
