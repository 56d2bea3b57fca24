#include "report/comparison.h"

#include "cli/message.h"
#include "report/downsampler.h"

static int take_baseline_event(struct downsampler *downsampler, const struct entities *own,
			       const struct entities *shown, const struct replay *replay,
			       const struct event *event)
{
	const struct model *model = replay_model(replay);
	const struct process *process = model_process(model, event->pid);

	if (event->type != EVENT_SAMPLE || !replay_selects(replay, process))
		return downsampler_pass(downsampler, replay, event);

	struct process_id id = process_id_of(model, process);
	return downsampler_take(downsampler, entity_of(own, &id, process->comm), replay, event,
				entity_baseline_tag(shown, &id, process->comm));
}

int gather_baseline(struct report *report, const struct gather_source *source,
		    const struct selection *selection, struct mmapd_error *err)
{
	_cleanup_(prescan_done) struct prescan prescan = { 0 };
	_cleanup_(replay_freep) struct replay *replay = NULL;
	int r = prescan_run(&prescan, source->dir, selection, err);
	if (r == 0)
		r = replay_open(source->dir, selection, &replay, err);
	if (r < 0)
		return r;

	_cleanup_(entities_done) struct entities own = { 0 };
	_cleanup_(downsampler_freep) struct downsampler *downsampler = downsampler_new(&prescan);
	const struct event *event;
	if (!downsampler || entities_index(&own, &prescan) < 0)
		return error_no_memory(err);
	replay_skip_mappings(replay);
	while ((r = replay_next(replay, &event, err)) > 0)
		if (r == REPLAY_EVENT &&
		    take_baseline_event(downsampler, &own, source->entities, replay, event) < 0)
			return error_no_memory(err);

	const struct coverage *coverage = replay_coverage(replay);
	if (r == 0)
		r = replay_look_ahead(replay, err);
	if (r == 0)
		r = coverage_require(coverage, RECORDED_SAMPLES, err);
	if (r < 0)
		return r;

	report->baseline.since = coverage->since;
	report->baseline.until = coverage->until;
	report->has_baseline = true;
	report->baseline_has_gap = !say_coverage(coverage, BASIS_SAMPLES);
	if (downsampler_finish(downsampler, source->symbolizer, report, &report->baseline) < 0)
		return error_no_memory(err);
	say_profile_doubts(&report->baseline);
	return 0;
}
