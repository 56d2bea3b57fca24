#include "report/prescan.h"

#include <signal.h>
#include <string.h>

#include "answers/endings.h"
#include "cli/message.h"

#define NAMES_MAX 4096
#define MINORS_MAX 50000
#define DETACHED_MAX 50000 /* With the living. */

struct prescanner {
	struct prescan *prescan;
	struct replay *replay;
	struct idmap
		living; /* By pid, those that were selected. One that is detached may return. */
	struct idmap groups; /* By comm. */
};

static void process_stats_free(struct process_stats *stats)
{
	text_unref(stats->comm);
	text_unref(stats->cgroup);
	pod_unref(&stats->pod);
	text_unref(stats->parent_comm);
	free(stats);
}

static void add_to(struct process_stats *sum, const struct process_stats *stats)
{
	sum->n_processes++;
	sum->samples += stats->samples;
	sum->frames += stats->frames;
	for (int merit = 0; merit < MERIT_COUNT; merit++)
		sum->merits[merit] += stats->merits[merit];
}

static int join_group(struct prescanner *scanner, const struct process_stats *process)
{
	struct prescan *prescan = scanner->prescan;
	struct process_stats *group = idmap_get(&scanner->groups, (uintptr_t)process->comm);

	add_to(&prescan->rest, process);
	if (prescan->minors.n < MINORS_MAX) {
		if (array_push(&prescan->minors,
			       (struct minor_process){ process->pid, process->comm }) < 0)
			return -ENOMEM;
		text_ref(process->comm);
	}
	if (!group && process->comm && prescan->groups.n < NAMES_MAX) {
		group = calloc(1, sizeof(*group));
		if (!group || array_push(&prescan->groups, group) < 0) {
			free(group);
			return -ENOMEM;
		}
		group->comm = text_ref(process->comm);
		if (idmap_put(&scanner->groups, (uintptr_t)process->comm, group) < 0)
			return -ENOMEM;
	}
	if (group)
		add_to(group, process);
	return 0;
}

static int compare_by(const void *first, const void *second, void *merit)
{
	const struct process_stats *a = *(struct process_stats *const *)first,
				   *b = *(struct process_stats *const *)second;
	int index = *(int *)merit;

	return COMPARE(b->merits[index], a->merits[index]) ?: COMPARE(a->pid, b->pid);
}

static int compare_ranks(const void *first, const void *second)
{
	const struct process_stats *a = *(struct process_stats *const *)first,
				   *b = *(struct process_stats *const *)second;

	return COMPARE(a->rank, b->rank) ?: compare_by(first, second, &(int){ MERIT_ACTIVITY });
}

/* Bytes and samples cannot be added up, so each merit gets an equal share of the first places. */
static void sort_by_importance(struct process_stats **all, size_t n)
{
	for (int merit = 0; n > 1 && merit < MERIT_COUNT; merit++) {
		qsort_r(all, n, sizeof(struct process_stats *), compare_by, &merit);
		for (size_t i = 0; i < n; i++)
			if (merit == 0 || (all[i]->merits[merit] && i < all[i]->rank))
				all[i]->rank = i;
	}
	sort_items(all, n, sizeof(struct process_stats *), compare_ranks);
}

static int keep_most_important(struct prescanner *scanner)
{
	struct prescan *prescan = scanner->prescan;
	int r = 0;

	sort_by_importance(prescan->processes.items, prescan->processes.n);
	while (r == 0 && prescan->processes.n > PRESCAN_PROCESSES_MAX) {
		struct process_stats *least = prescan->processes.items[--prescan->processes.n];

		r = join_group(scanner, least);
		process_stats_free(least);
	}
	return r;
}

/* Takes over @stats. A second of life counts as much as eight changes, or as one sample. */
static int retire(struct prescanner *scanner, struct process_stats *stats, bool ended)
{
	struct prescan *prescan = scanner->prescan;
	uint64_t now = replay_now(scanner->replay);

	stats->until = stats->until ?: ended ? now : 0;
	stats->merits[MERIT_ACTIVITY] +=
		8 * (stats->samples + saturating_sub(stats->until ?: now, stats->since) / SECOND);
	add_to(&prescan->all, stats);
	if (array_push(&prescan->processes, stats) < 0) {
		process_stats_free(stats);
		return -ENOMEM;
	}
	return prescan->processes.n < 4UL * PRESCAN_PROCESSES_MAX ? 0
								  : keep_most_important(scanner);
}

static bool is_about(const struct process_stats *stats, const struct model *model,
		     const struct process *process)
{
	return strcmp(process_id_of(model, process).text, stats->id.text) == 0;
}

/* Those that @model lacks, but for the detached; all, if that is NULL. */
static int retire_absent(struct prescanner *scanner, const struct model *model, bool ended)
{
	struct idmap before = scanner->living;
	struct process_stats *stats;
	int r = 0;

	scanner->living = (struct idmap){ 0 };
	IDMAP_FOREACH(&before, stats) {
		const struct process *process = model ? model_process(model, stats->pid) : NULL;

		if ((process ? is_about(stats, model, process) : model && stats->until) &&
		    idmap_put(&scanner->living, stats->pid, stats) == 0)
			continue;
		if (retire(scanner, stats, ended) < 0)
			r = -ENOMEM;
	}
	idmap_done(&before);
	return r;
}

static void introduce(struct process_stats *stats, const struct replay *replay,
		      const struct process *process)
{
	const struct model *model = replay_model(replay);
	const struct process *parent = model_process(model, process->ppid);

	stats->id = process_id_of(model, process);
	stats->pid = process->pid;
	stats->ppid = process->ppid;
	stats->parent_comm = text_ref(parent ? parent->comm : NULL);
	stats->since = replay_now(replay);
	stats->started = process->synthesized
				 ? model->clock.realtime - (model->clock.boottime - process->start)
				 : replay_wall_time(replay, process->since);
	stats->first_resident = process->usage.resident_bytes;
}

static int meet(struct prescanner *scanner, const struct process *process)
{
	if (!replay_selects(scanner->replay, process))
		return 0;

	struct process_stats *stats = idmap_get(&scanner->living, process->pid);
	if (stats && stats->until && !is_about(stats, replay_model(scanner->replay), process)) {
		stats = NULL;
		if (retire(scanner, idmap_remove(&scanner->living, process->pid), true) < 0)
			return -ENOMEM;
	}
	if (!stats) {
		stats = calloc(1, sizeof(*stats));
		if (!stats || idmap_put(&scanner->living, process->pid, stats) < 0) {
			free(stats);
			return -ENOMEM;
		}
		introduce(stats, scanner->replay, process);
	}
	stats->until = 0;
	text_assign(&stats->comm, process->comm);
	text_assign(&stats->cgroup, process->cgroup);
	pod_assign(&stats->pod, &process->pod);
	return 0;
}

static int take_state(struct prescanner *scanner)
{
	const struct model *model = replay_model(scanner->replay);
	const struct process *process;
	int r = retire_absent(scanner, model, true);

	IDMAP_FOREACH(&model->processes, process)
		if (r == 0)
			r = meet(scanner, process);
	return r;
}

/* Without mappings, what a map event replaces is unknown. So this is an estimate. */
static void weigh(struct process_stats *stats, const struct model *model, const struct event *event)
{
	uint64_t *merits = stats->merits;

	switch (event->type) {
	case EVENT_SAMPLE:
		stats->samples++;
		stats->frames += event->sample.stack ? event->sample.stack->depth : 0;
		break;
	case EVENT_MAP:
		merits[MERIT_ACTIVITY]++;
		if (event->map.call != CALL_MPROTECT &&
		    (!event->synthesized || model_process(model, event->pid)->memory->checked_at))
			merits[MERIT_GROWTH] += event->map.end - event->map.start;
		merits[MERIT_PEAK] = MAX(merits[MERIT_PEAK], merits[MERIT_GROWTH]);
		break;
	case EVENT_UNMAP:
		merits[MERIT_GROWTH] = saturating_sub(merits[MERIT_GROWTH], event->unmap.bytes);
		break;
	case EVENT_EXEC:
		merits[MERIT_GROWTH] = stats->first_resident = 0;
		break;
	case EVENT_USAGE:
		stats->first_resident = stats->first_resident ?: event->usage.resident_bytes;
		merits[MERIT_RESIDENT] =
			saturating_sub(event->usage.resident_bytes, stats->first_resident);
		break;
	case EVENT_SIGNAL:
		merits[MERIT_TROUBLE] |= (event->signal.reason > REASON_KERNEL) << 1;
		break;
	case EVENT_REFUSAL:
		merits[MERIT_TROUBLE] |= 1;
		break;
	case EVENT_EXIT:
		merits[MERIT_TROUBLE] |= fatal_signal_of(&event->exit) == SIGKILL;
		break;
	default:
		break;
	}
}

static int take_end(struct prescanner *scanner, struct process_stats *stats,
		    const struct event *event)
{
	stats->until = replay_now(scanner->replay);
	if (event->type == EVENT_EXIT && event->exit.kind == EXIT_DETACHED &&
	    scanner->living.n <= DETACHED_MAX)
		return 0;
	return retire(scanner, idmap_remove(&scanner->living, event->pid), true);
}

static int take_event(struct prescanner *scanner, const struct event *event)
{
	const struct model *model = replay_model(scanner->replay);
	struct process_stats *stats = idmap_get(&scanner->living, event->pid);

	scanner->prescan->events++;
	if (stats && !stats->until) {
		weigh(stats, model, event);
		if (model_ending_process(model, event) && take_end(scanner, stats, event) < 0)
			return -ENOMEM;
	}

	switch (event->type) {
	case EVENT_FORK:
	case EVENT_EXEC:
	case EVENT_COMM:
	case EVENT_CGROUP:
		if (replay_apply(scanner->replay) < 0)
			return -ENOMEM;
		return meet(scanner, model_process(model, event->pid));
	case EVENT_RECORDING:
		return model_is_new_boot(model, event) ? retire_absent(scanner, NULL, true) : 0;
	case EVENT_OBJECT:
		return replaced_take(&scanner->prescan->replaced, &event->object);
	default:
		return 0;
	}
}

static int finish(struct prescanner *scanner)
{
	struct prescan *prescan = scanner->prescan;

	prescan->since = replay_coverage(scanner->replay)->since;
	prescan->until = *replay_instant(scanner->replay);
	if (retire_absent(scanner, NULL, false) < 0 || keep_most_important(scanner) < 0)
		return -ENOMEM;
	sort_by_importance(prescan->groups.items, prescan->groups.n);
	while (prescan->groups.n > PRESCAN_GROUPS_MAX)
		process_stats_free(prescan->groups.items[--prescan->groups.n]);
	return 0;
}

static void prescanner_done(struct prescanner *scanner)
{
	struct process_stats *stats;

	IDMAP_FOREACH(&scanner->living, stats)
		process_stats_free(stats);
	idmap_done(&scanner->living);
	idmap_done(&scanner->groups);
	replay_free(scanner->replay);
}

int prescan_run(struct prescan *prescan, const char *dir, const struct selection *selection,
		struct mmapd_error *err)
{
	_cleanup_(prescanner_done) struct prescanner scanner = { prescan };
	const struct event *event;
	int r = replay_open(dir, selection, &scanner.replay, err);
	if (r < 0)
		return r;

	replay_skip_mappings(scanner.replay);
	replay_set_progress(scanner.replay, progress_show, "Counting");
	while ((r = replay_next(scanner.replay, &event, err)) > 0)
		if ((r == REPLAY_STATE ? take_state(&scanner) : take_event(&scanner, event)) < 0)
			return error_no_memory(err);
	if (r < 0)
		return r;
	if (finish(&scanner) < 0)
		return error_no_memory(err);
	if (selection->pid && prescan->all.n_processes == 0)
		return process_not_found(scanner.replay, selection, err);
	return 0;
}

void prescan_done(struct prescan *prescan)
{
	for (size_t i = 0; i < prescan->processes.n; i++)
		process_stats_free(prescan->processes.items[i]);
	for (size_t i = 0; i < prescan->groups.n; i++)
		process_stats_free(prescan->groups.items[i]);
	for (size_t i = 0; i < prescan->minors.n; i++)
		text_unref(prescan->minors.items[i].comm);
	free(prescan->minors.items);
	free(prescan->processes.items);
	free(prescan->groups.items);
	replaced_done(&prescan->replaced);
}
