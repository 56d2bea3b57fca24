#include "report/census.h"

#include <string.h>

#include "base/clock.h"
#include "cli/message.h"

#define NAMES_MAX 4096

struct counting {
	struct census *census;
	struct replay *replay;
	struct idmap living; /* By pid, the processes that have been selected. */
	struct idmap groups; /* By comm. */
};

static void tally_free(struct tally *tally)
{
	text_unref(tally->comm);
	text_unref(tally->cgroup);
	free(tally);
}

static void add_to(struct tally *sum, const struct tally *tally)
{
	sum->n_processes++;
	sum->samples += tally->samples;
	sum->frames += tally->frames;
	sum->importance += tally->importance;
}

static int join_group(struct counting *counting, const struct tally *process)
{
	struct census *census = counting->census;
	struct tally *group = idmap_get(&counting->groups, (uintptr_t)process->comm);

	add_to(&census->rest, process);
	if (!group && process->comm && census->groups.n < NAMES_MAX) {
		group = calloc(1, sizeof(*group));
		if (!group || array_push(&census->groups, group) < 0) {
			free(group);
			return -ENOMEM;
		}
		group->comm = text_ref(process->comm);
		if (idmap_put(&counting->groups, (uintptr_t)process->comm, group) < 0)
			return -ENOMEM;
	}
	if (group)
		add_to(group, process);
	return 0;
}

static int compare_importance(const void *a, const void *b)
{
	const struct tally *x = *(struct tally *const *)a, *y = *(struct tally *const *)b;

	return COMPARE(y->importance, x->importance) ?: COMPARE(x->pid, y->pid);
}

static int keep_most_important(struct counting *counting)
{
	struct census *census = counting->census;
	int r = 0;

	if (census->processes.n > 1)
		qsort(census->processes.items, census->processes.n, sizeof(struct tally *),
		      compare_importance);
	while (r == 0 && census->processes.n > CENSUS_PROCESSES_MAX) {
		struct tally *least = census->processes.items[--census->processes.n];

		r = join_group(counting, least);
		tally_free(least);
	}
	return r;
}

/* Takes over @tally. A second of life counts as much as eight changes, or as one sample. */
static int retire(struct counting *counting, struct tally *tally, bool ended)
{
	struct census *census = counting->census;
	uint64_t now = replay_now(counting->replay);

	tally->until = ended ? now : 0;
	tally->importance += 8 * (tally->samples + saturating_sub(now, tally->since) / SECOND);
	add_to(&census->all, tally);
	if (array_push(&census->processes, tally) < 0) {
		tally_free(tally);
		return -ENOMEM;
	}
	return census->processes.n < 4UL * CENSUS_PROCESSES_MAX ? 0 : keep_most_important(counting);
}

/* Those that @model lacks; all, if that is NULL. */
static int retire_absent(struct counting *counting, const struct model *model, bool ended)
{
	struct idmap before = counting->living;
	struct tally *tally;
	int r = 0;

	counting->living = (struct idmap){ 0 };
	IDMAP_FOREACH(&before, tally) {
		const struct process *process = model ? model_process(model, tally->pid) : NULL;

		if (process && strcmp(process_id_of(model, process).text, tally->id.text) == 0 &&
		    idmap_put(&counting->living, tally->pid, tally) == 0)
			continue;
		if (retire(counting, tally, ended) < 0)
			r = -ENOMEM;
	}
	idmap_done(&before);
	return r;
}

static int meet(struct counting *counting, const struct process *process)
{
	if (!replay_selects(counting->replay, process))
		return 0;

	struct tally *tally = idmap_get(&counting->living, process->pid);
	if (!tally) {
		tally = calloc(1, sizeof(*tally));
		if (!tally || idmap_put(&counting->living, process->pid, tally) < 0) {
			free(tally);
			return -ENOMEM;
		}
		tally->id = process_id_of(replay_model(counting->replay), process);
		tally->pid = process->pid;
		tally->since = replay_now(counting->replay);
	}
	text_assign(&tally->comm, process->comm);
	text_assign(&tally->cgroup, process->cgroup);
	return 0;
}

static int take_state(struct counting *counting)
{
	const struct model *model = replay_model(counting->replay);
	const struct process *process;
	int r = retire_absent(counting, model, true);

	IDMAP_FOREACH(&model->processes, process)
		if (r == 0)
			r = meet(counting, process);
	return r;
}

static int take_event(struct counting *counting, const struct event *event)
{
	const struct model *model = replay_model(counting->replay);
	struct tally *tally = idmap_get(&counting->living, event->pid);

	counting->census->events++;
	if (tally && model_ending_process(model, event) &&
	    retire(counting, idmap_remove(&counting->living, event->pid), true) < 0)
		return -ENOMEM;

	switch (event->type) {
	case EVENT_FORK:
	case EVENT_EXEC:
	case EVENT_COMM:
	case EVENT_CGROUP:
		if (replay_apply(counting->replay) < 0)
			return -ENOMEM;
		return meet(counting, model_process(model, event->pid));
	case EVENT_RECORDING:
		return model_is_new_boot(model, event) ? retire_absent(counting, NULL, true) : 0;
	case EVENT_OBJECT:
		return replaced_take(&counting->census->replaced, &event->object);
	case EVENT_SAMPLE:
		if (tally) {
			tally->samples++;
			tally->frames += event->sample.stack ? event->sample.stack->depth : 0;
		}
		return 0;
	case EVENT_MAP:
		if (tally)
			tally->importance++;
		return 0;
	default:
		return 0;
	}
}

static int finish(struct counting *counting)
{
	struct census *census = counting->census;

	census->since = replay_coverage(counting->replay)->since;
	census->until = *replay_instant(counting->replay);
	if (retire_absent(counting, NULL, false) < 0 || keep_most_important(counting) < 0)
		return -ENOMEM;
	if (census->groups.n > 1)
		qsort(census->groups.items, census->groups.n, sizeof(struct tally *),
		      compare_importance);
	while (census->groups.n > CENSUS_GROUPS_MAX)
		tally_free(census->groups.items[--census->groups.n]);
	return 0;
}

static void counting_done(struct counting *counting)
{
	struct tally *tally;

	IDMAP_FOREACH(&counting->living, tally)
		tally_free(tally);
	idmap_done(&counting->living);
	idmap_done(&counting->groups);
	replay_free(counting->replay);
}

int census_take(struct census *census, const char *dir, const struct selection *selection,
		struct mmapd_error *err)
{
	_cleanup_(counting_done) struct counting counting = { census };
	const struct event *event;
	int r = replay_open(dir, selection, &counting.replay, err);
	if (r < 0)
		return r;

	replay_skip_mappings(counting.replay);
	replay_set_progress(counting.replay, progress_show, "Counting");
	while ((r = replay_next(counting.replay, &event, err)) > 0)
		if ((r == REPLAY_STATE ? take_state(&counting) : take_event(&counting, event)) < 0)
			return error_no_memory(err);
	if (r < 0)
		return r;
	if (finish(&counting) < 0)
		return error_no_memory(err);
	if (selection->pid && census->all.n_processes == 0)
		return process_not_found(counting.replay, selection, err);
	return 0;
}

void census_done(struct census *census)
{
	for (size_t i = 0; i < census->processes.n; i++)
		tally_free(census->processes.items[i]);
	for (size_t i = 0; i < census->groups.n; i++)
		tally_free(census->groups.items[i]);
	free(census->processes.items);
	free(census->groups.items);
	replaced_done(&census->replaced);
}
