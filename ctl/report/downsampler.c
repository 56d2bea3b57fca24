#include "report/downsampler.h"

#include <assert.h>
#include <inttypes.h>

#define SAMPLES_MAX 100000
#define FRAMES_MAX 1500000

struct sample_run {
	uint64_t length, position, chosen;
};

struct downsampler {
	struct collector *collector;
	uint64_t random;
	uint64_t longest[REPORT_ENTITIES_MAX]; /* Of the runs that went to each of the page's. */
	size_t n_runs;
	struct sample_run runs[]; /* By entity. All that are no single process share the first. */
};

struct downsampler *downsampler_new(const struct prescan *prescan)
{
	size_t n = 1 + prescan->processes.n;
	_cleanup_(downsampler_freep) struct downsampler *downsampler =
		calloc(1, sizeof(*downsampler) + n * sizeof(struct sample_run));
	uint64_t counts[1 + PRESCAN_PROCESSES_MAX] = { prescan->rest.samples };

	assert(n <= ARRAY_SIZE(counts));
	if (!downsampler)
		return NULL;
	for (size_t i = 1; i < n; i++)
		counts[i] = prescan->processes.items[i - 1]->samples;
	uint64_t depth = 1 + prescan->all.frames / MAX(prescan->all.samples, 1);
	uint64_t share = fair_share(counts, n, MIN(SAMPLES_MAX, FRAMES_MAX / depth));

	for (size_t i = 0; i < n; i++)
		downsampler->runs[i].length = MAX((counts[i] + share - 1) / share, 1);
	downsampler->n_runs = n;
	downsampler->collector = collector_new(PROFILE_CPU, OWNER_THREAD_NAME);
	return downsampler->collector ? take_ptr(&downsampler) : NULL;
}

void downsampler_free(struct downsampler *downsampler)
{
	if (downsampler)
		collector_free(downsampler->collector);
	free(downsampler);
}

int downsampler_take(struct downsampler *downsampler, uint32_t entity, const struct replay *replay,
		     const struct event *event, uint64_t tag)
{
	struct sample_run *run = &downsampler->runs[entity < downsampler->n_runs ? entity : 0];

	if (run->position == run->length) {
		downsampler->random =
			hash_bytes(&downsampler->random, sizeof(downsampler->random), 0);
		run->chosen = downsampler->random % run->length;
		run->position = 0;
	}
	if (run->position++ != run->chosen)
		return 0;

	uint64_t *longest = &downsampler->longest[report_tag_entity(tag)];
	*longest = MAX(*longest, run->length);
	return collector_add(
		downsampler->collector, model_process(replay_model(replay), event->pid), event->tid,
		event->sample.stack, run->length, run->length * event->sample.weight, tag);
}

int downsampler_pass(struct downsampler *downsampler, const struct replay *replay,
		     const struct event *event)
{
	return collector_take(downsampler->collector, replay, event, 0);
}

int downsampler_finish(struct downsampler *downsampler, struct symbolizer *symbolizer,
		       struct report *report, struct profile *profile)
{
	uint64_t longest = 1;

	for (size_t i = 0; i < report->entities.n; i++) {
		report->entities.items[i].runs[profile != &report->cpu] = downsampler->longest[i];
		longest = MAX(longest, downsampler->longest[i]);
	}
	if (longest > 1)
		REPORT_ADD(
			report, notes,
			report_keep(
				report,
				"Aggregated: of the busiest processes' %s, one in up to %" PRIu64
				" was drawn at random and scaled up. mmapctl top counts all.",
				profile == &report->cpu ? "CPU samples" : "samples in the baseline",
				longest));
	return collector_finish(downsampler->collector, symbolizer, profile);
}
