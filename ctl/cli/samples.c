#include "cli/samples.h"

#include <string.h>

#include "cli/message.h"
#include "cli/reading.h"
#include "profile/regroup.h"

#define MANY_TRUNCATED_PERCENT 5
#define MANY_TRUNCATED_SAMPLES_MIN 50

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

/* The object of the last frame that was found, if the stack is truncated. */
static const char *dead_end_of(const struct profile *profile, const struct profile_stack *stack)
{
	struct profile_function *const *functions = profile->functions.items;

	return stack->depth > 1 && strcmp(functions[stack->functions[stack->depth - 1]]->name,
					  PROFILE_TRUNCATED) == 0
		       ? functions[stack->functions[stack->depth - 2]]->object
		       : NULL;
}

static void say_if_many_are_truncated(const struct profile *profile, bool is_explained)
{
	const char *object = profile_majority(profile, dead_end_of) ?: "several objects",
		   *runtime = profile_runtime_of(object) ?: "";
	uint64_t weight = 0;

	for (size_t i = 0; i < profile->stacks.n; i++)
		if (dead_end_of(profile, profile->stacks.items[i]))
			weight += profile->stacks.items[i]->weight;

	double percent = 100.0 * (double)weight / (double)MAX(profile->weight, 1);
	if (percent < MANY_TRUNCATED_PERCENT || profile->count < MANY_TRUNCATED_SAMPLES_MIN)
		return;
	if (profile->too_deep_weight > weight / 2)
		say("%.0f%% of the stacks are truncated, mostly for being deeper than what was copied; run mmapd as root, without --stack-size, and with a larger --buffer-size or a lower -F",
		    percent);
	else if (is_explained &&
		 (strcmp(runtime, RUNTIME_JIT) == 0 || profile_is_of_language(object)))
		return;
	else if (strcmp(runtime, RUNTIME_JIT) == 0)
		say("%.0f%% of the stacks are truncated, mostly in generated code that keeps no frame pointer; have the runtime keep one, as Java does with -XX:+PreserveFramePointer",
		    percent);
	else if (profile_is_of_language(object))
		say("%.0f%% of the stacks are truncated, mostly in %s code that had changed before mmapd could read it",
		    percent, runtime);
	else if (strcmp(runtime, RUNTIME_KERNEL) == 0)
		say("%.0f%% of the stacks are truncated, mostly because a task has no user stack in execve and exit",
		    percent);
	else
		say("%.0f%% of the stacks are truncated, mostly in %s, where mmapd found no unwind rule; install the debug file, or build with -fasynchronous-unwind-tables",
		    percent, object);
}

int samples_read(const struct samples_request *request, struct profile *profile, bool *certain)
{
	_cleanup_(reading_done) struct reading reading = { 0 };
	_cleanup_(collector_freep) struct collector *collector =
		collector_new(PROFILE_CPU, request->grain);
	struct mmapd_error err;

	if (!collector)
		return fail_no_memory();
	if (reading_open(&reading, request->dir, request->selection, &err) < 0)
		return fail(&err);

	const struct coverage *coverage = replay_coverage(reading.replay);
	if (collect(reading.replay, request->selection, collector, &err) < 0 ||
	    coverage_require(coverage, RECORDED_SAMPLES, &err) < 0)
		return fail(&err);
	if (request->omits_inlines)
		symbolizer_omit_inlines(reading.symbolizer);
	if (collector_finish(collector, reading.symbolizer, profile) < 0)
		return fail_no_memory();
	profile->since = coverage->since;
	profile->until = coverage->until;

	if (!say_coverage(coverage, BASIS_SAMPLES))
		*certain = false;
	if (!say_profile_doubts(profile))
		*certain = false;
	say_if_partly_recorded(coverage, RECORDED_SAMPLES);
	say_if_many_are_truncated(profile, say_unread_runtimes(profile));
	if (profile->count == 0)
		say("the %s has no samples of these processes", request->window_name);
	return STATUS_ANSWERED;
}
