#include "cli/samples.h"

#include "cli/message.h"
#include "cli/reading.h"
#include "profile/collector.h"

bool step_meets_selection(const struct replay *replay, int step, const struct event *event)
{
	const struct model *model = replay_model(replay);
	const struct process *process;

	if (step == REPLAY_EVENT)
		return replay_selects(replay, model_process(model, event->pid));
	IDMAP_FOREACH(&model->processes, process)
		if (replay_selects(replay, process))
			return true;
	return false;
}

static int collect(struct replay *replay, const struct selection *selection,
		   struct collector *collector, struct mmapd_error *err)
{
	const struct event *event = NULL;
	bool met = !selection->pid;
	int step;

	/* A frame names its file itself. */
	replay_skip_mappings(replay);
	do {
		step = replay_next(replay, &event, err);
		if (step < 0)
			return step;
		met = met || step_meets_selection(replay, step, event);
		if (step == REPLAY_EVENT && collector_take(collector, replay, event, 0) < 0)
			return error_no_memory(err);
	} while (step != REPLAY_END);
	return met ? replay_look_ahead(replay, err) : process_not_found(replay, selection, err);
}

int samples_read(const struct samples_request *request, struct profile *profile, bool *certain)
{
	_cleanup_(reading_done) struct reading reading = { 0 };
	_cleanup_(collector_freep) struct collector *collector =
		collector_new(PROFILE_CPU, request->by_pid);
	struct mmapd_error err;

	if (!collector)
		return fail_no_memory();
	if (reading_open(&reading, request->dir, request->selection, &err) < 0)
		return fail(&err);

	const struct coverage *coverage = replay_coverage(reading.replay);
	if (collect(reading.replay, request->selection, collector, &err) < 0 ||
	    coverage_require(coverage, RECORDED_SAMPLES, &err) < 0)
		return fail(&err);
	if (collector_finish(collector, reading.symbolizer, profile) < 0)
		return fail_no_memory();
	profile->since = coverage->since;
	profile->until = coverage->until;

	if (!say_coverage(coverage, BASIS_SAMPLES))
		*certain = false;
	if (!say_profile_doubts(profile))
		*certain = false;
	say_if_partly_recorded(coverage, RECORDED_SAMPLES);
	if (profile->count == 0)
		say("the %s has no samples of these processes", request->window_name);
	return STATUS_ANSWERED;
}
