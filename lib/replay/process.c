/* Epochs are searched from the last to the first, so that a recent process is found at once. */
#include "replay/process.h"

struct search {
	struct replay *replay;
	struct found_process found; /* Nothing yet while its pid is 0. */
	uint64_t start;
	struct log_time previous; /* The instant of the step before. */
};

static void adopt(struct search *search, const struct process *process)
{
	const struct timeline *timeline = replay_timeline(search->replay);
	struct log_time first = *replay_instant(search->replay);

	first.monotonic = process->since;
	first.wall = replay_wall_time(search->replay, process->since);
	if (same_boot(first.boot, timeline->start.boot) &&
	    first.monotonic < timeline->start.monotonic)
		first = timeline->start;
	search->start = process->start;
	search->found = (struct found_process){
		.id = process_id_of(replay_model(search->replay), process),
		.pid = process->pid,
		.first = first,
	};
}

static bool is_held(const struct search *search)
{
	return search->found.pid && !search->found.ended;
}

static void release(struct search *search, struct log_time last)
{
	search->found.last = last;
	search->found.ended = search->found.has_died = true;
}

static void release_at_shutdown(struct search *search)
{
	release(search, timeline_boot_end(replay_timeline(search->replay), &search->previous));
}

static void take_state(struct search *search)
{
	const struct model *model = replay_model(search->replay);
	const struct process *process = model_process(model, search->found.pid), *latest = NULL;

	if (is_held(search) &&
	    !same_boot(search->previous.boot, replay_instant(search->replay)->boot))
		release_at_shutdown(search);
	else if (is_held(search) && (!process || process->start != search->start))
		release(search, search->previous);
	IDMAP_FOREACH(&model->processes, process)
		if ((!latest || process->since > latest->since) &&
		    replay_selects(search->replay, process))
			latest = process;
	if (latest)
		adopt(search, latest);
}

static int take_event(struct search *search, const struct event *event)
{
	const struct model *model = replay_model(search->replay);

	if (is_held(search) && model_is_new_boot(model, event)) {
		release_at_shutdown(search);
	} else if (is_held(search) && event->pid == search->found.pid &&
		   model_ending_process(model, event)) {
		release(search, instant_by(replay_instant(search->replay), event->time - 1));
		search->found.has_died =
			event->type != EVENT_EXIT || event->exit.kind != EXIT_DETACHED;
	}
	if (!event_names_process(event))
		return 0;

	int r = replay_apply(search->replay);
	const struct process *process = model_process(model, event->pid);
	if (r == 0 && replay_selects(search->replay, process))
		adopt(search, process);
	return r;
}

/* Returns 1 if it stopped at the next epoch, 0 at the end of the window, or a negative errno. */
static int search_epoch(struct search *search, size_t index, struct mmapd_error *err)
{
	const struct timeline *timeline = replay_timeline(search->replay);
	struct log_reader *reader = replay_reader(search->replay);
	const struct log_epoch *epoch = &timeline->epochs.items[index];
	const struct event *event;

	int r = replay_seek(search->replay, epoch->position, err);
	for (bool is_first = true; r >= 0; is_first = false) {
		search->previous = *replay_instant(search->replay);
		r = replay_next(search->replay, &event, err);
		if (r <= REPLAY_END)
			break;
		if (!is_first && index < timeline->until.epoch && !is_held(search) &&
		    position_compare(log_reader_epoch(reader), epoch[1].position) >= 0)
			return 1;
		if (r == REPLAY_STATE)
			take_state(search);
		else if (take_event(search, event) < 0)
			return error_no_memory(err);
	}
	return r;
}

int process_not_found(const struct replay *replay, const struct selection *selection,
		      struct mmapd_error *err)
{
	const struct model *model = replay_model(replay);
	bool is_filtered = selection_has_name_filter(selection);

	return error_set(
		err, ESRCH,
		"the log has no process %s%s%s%s; 'mmapctl ps' lists what mmapd %s saw, and "
		"mmapd --pid or --all records others",
		selection->pid, is_filtered ? " that meets the filters" : "",
		selection->since || selection->until ? " at that time" : "",
		coverage_doubt(replay_coverage(replay)), model->recording.target);
}

int process_find(const char *dir, const struct selection *selection, struct found_process *ret,
		 struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;

	int r = replay_open(dir, selection, &replay, err);
	if (r < 0)
		return r;
	replay_skip_mappings(replay);

	const struct timeline *timeline = replay_timeline(replay);
	struct search search = { .replay = replay };
	for (size_t i = timeline->until.epoch + 1; i > timeline->since.epoch && !search.found.pid;
	     i--) {
		r = search_epoch(&search, i - 1, err);
		if (r < 0)
			return r;
	}
	if (!search.found.pid)
		return process_not_found(replay, selection, err);
	if (!search.found.ended) {
		search.found.last = *replay_instant(replay);
		search.found.unrecorded_until = timeline->unrecorded_until;
	}
	*ret = search.found;
	return 0;
}

struct selection process_life(const struct found_process *found, const struct selection *within)
{
	struct selection life = {
		.pid = found->id.text,
		.since = found->first.wall,
		.until = found->last.wall,
		.exact_since = found->first,
		.exact_until = found->last,
		.unrecorded_until = found->unrecorded_until,
	};

	if (within->since > life.since) {
		life.since = within->since;
		life.exact_since = within->exact_since;
	}
	return life;
}
