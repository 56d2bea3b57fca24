#include "answers/growers.h"

#include "replay/peek.h"

struct grower_search {
	struct replay *replay;
	struct growers *growers;
	struct idmap trends; /* By pid. */
};

void growers_done(struct growers *growers)
{
	for (size_t i = 0; i < growers->rows.n; i++)
		text_unref(growers->rows.items[i].comm);
	free(growers->rows.items);
}

static void forget(struct grower_search *search, uint32_t pid)
{
	struct memory_trends *trends = idmap_remove(&search->trends, pid);

	if (trends)
		memory_trends_done(trends);
	free(trends);
}

static void search_done(struct grower_search *search)
{
	struct memory_trends *trends;

	IDMAP_FOREACH(&search->trends, trends)
		memory_trends_done(trends);
	idmap_free_values(&search->trends);
}

/* Most processes end before a reading, and never get any. */
static int add_readings(struct grower_search *search, const struct process *process, bool has_usage)
{
	struct memory_trends *trends = idmap_get(&search->trends, process->pid);
	uint64_t now = replay_instant(search->replay)->monotonic;

	if (!trends && (!process->usage.resident_bytes || process->usage.is_final ||
			!replay_selects(search->replay, process)))
		return 0;
	if (!trends) {
		trends = calloc(1, sizeof(*trends));
		if (!trends || idmap_put(&search->trends, process->pid, trends) < 0) {
			free(trends);
			return -ENOMEM;
		}
	}
	return (has_usage ? memory_trends_add_usage(trends, process, now) : 0)
		       ?: memory_trends_add_mappings(trends, process, now);
}

static int compare_growers(const void *first, const void *second)
{
	const struct grower *a = first, *b = second;

	return COMPARE(b->rates.resident, a->rates.resident) ?: COMPARE(b->last.usage.resident_bytes, a->last.usage.resident_bytes) ?: COMPARE(a->pid, b->pid);
}

static void drop_slowest(struct growers *growers)
{
	array_sort(&growers->rows, compare_growers);
	for (; growers->rows.n > ENDED_GROWERS_MAX; growers->n_left_out++)
		text_unref(growers->rows.items[--growers->rows.n].comm);
}

static int add_row(struct grower_search *search, const struct process *process, bool has_ended)
{
	const struct model *model = replay_model(search->replay);
	const struct memory_trends *trends = idmap_get(&search->trends, process->pid);
	uint64_t now = replay_instant(search->replay)->monotonic;

	if (!replay_selects(search->replay, process) ||
	    (process->memory->space.n_mappings == 0 && !process->usage.resident_bytes))
		return 0;

	struct grower row = { process_id_of(model, process), process->pid, process->comm, has_ended,
			      usage_point_of(search->replay, process, now) };
	if (trends)
		row.rates = memory_trends_rates(trends, now, has_ended);
	row.outlook = outlook_of(process, model->recording.max_map_count,
				 has_ended ? &(struct memory_rates){ 0 } : &row.rates);
	if (array_push(&search->growers->rows, row) < 0)
		return -ENOMEM;
	text_ref(row.comm);
	if (has_ended && search->growers->rows.n == 2 * (size_t)ENDED_GROWERS_MAX)
		drop_slowest(search->growers);
	return 0;
}

static int take_state(struct grower_search *search)
{
	const struct process *process;

	IDMAP_FOREACH(&replay_model(search->replay)->processes, process)
		if (add_readings(search, process, true) < 0)
			return -ENOMEM;
	return 0;
}

static int take_event(struct grower_search *search, const struct event *event)
{
	const struct model *model = replay_model(search->replay);
	const struct process *process = model_ending_process(model, event);

	if (process && add_row(search, process, true) < 0)
		return -ENOMEM;
	if (process || event->type == EVENT_EXEC ||
	    (event->type == EVENT_FORK && event->fork.kind != FORK_THREAD))
		forget(search, event->pid);
	if (event->type != EVENT_USAGE &&
	    !(event_changes_mappings(event) && idmap_get(&search->trends, event->pid)))
		return 0;
	if (replay_apply(search->replay) < 0)
		return -ENOMEM;
	process = model_process(model, event->pid);
	return process ? add_readings(search, process, event->type == EVENT_USAGE) : 0;
}

int growers_rank(struct replay *replay, struct growers *growers, struct mmapd_error *err)
{
	_cleanup_(search_done) struct grower_search search = { replay, growers };
	const struct process *process;
	const struct event *event;
	int r;

	while ((r = replay_next(replay, &event, err)) > REPLAY_END)
		if ((r == REPLAY_STATE ? take_state(&search) : take_event(&search, event)) < 0)
			return error_no_memory(err);
	if (r < 0)
		return r;
	IDMAP_FOREACH(&replay_model(replay)->processes, process)
		if (add_row(&search, process, false) < 0)
			return error_no_memory(err);
	array_sort(&growers->rows, compare_growers);
	return replay_look_for_gaps(replay, err);
}
