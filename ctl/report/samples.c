#include "report/samples.h"

#define SAMPLES_MAX 100000
#define FRAMES_MAX 1500000

struct run {
	uint64_t length, position, chosen;
};

struct samples {
	struct collector *collector;
	uint64_t random;
	size_t n_runs;
	struct run runs[]; /* By subject. All that are no single process share the first. */
};

struct samples *samples_new(const struct census *census)
{
	size_t n = 1 + census->processes.n;
	_cleanup_(samples_freep) struct samples *samples =
		calloc(1, sizeof(*samples) + n * sizeof(struct run));
	uint64_t counts[1 + CENSUS_PROCESSES_MAX] = { census->rest.samples };

	if (!samples)
		return NULL;
	for (size_t i = 1; i < n; i++)
		counts[i] = census->processes.items[i - 1]->samples;
	uint64_t depth = 1 + census->all.frames / MAX(census->all.samples, 1);
	uint64_t share = fair_share(counts, n, MIN(SAMPLES_MAX, FRAMES_MAX / depth));

	for (size_t i = 0; i < n; i++)
		samples->runs[i].length = MAX((counts[i] + share - 1) / share, 1);
	samples->n_runs = n;
	samples->collector = collector_new(PROFILE_CPU, false);
	return samples->collector ? take_ptr(&samples) : NULL;
}

void samples_free(struct samples *samples)
{
	if (samples)
		collector_free(samples->collector);
	free(samples);
}

int samples_take(struct samples *samples, uint32_t subject, const struct replay *replay,
		 const struct event *event, uint64_t tag)
{
	if (event->type != EVENT_SAMPLE)
		return collector_take(samples->collector, replay, event, tag);

	struct run *run = &samples->runs[subject < samples->n_runs ? subject : 0];
	if (run->position == run->length) {
		samples->random = hash_bytes(&samples->random, sizeof(samples->random), 0);
		run->chosen = samples->random % run->length;
		run->position = 0;
	}
	if (run->position++ != run->chosen)
		return 0;
	return collector_add(samples->collector, model_process(replay_model(replay), event->pid),
			     event->tid, event->sample.stack, run->length,
			     run->length * event->sample.weight, tag);
}

int samples_finish(struct samples *samples, struct symbolizer *symbolizer, struct profile *profile)
{
	return collector_finish(samples->collector, symbolizer, profile);
}

uint64_t samples_thinning(const struct samples *samples)
{
	uint64_t longest = 1;

	for (size_t i = 0; i < samples->n_runs; i++)
		longest = MAX(longest, samples->runs[i].length);
	return longest;
}
