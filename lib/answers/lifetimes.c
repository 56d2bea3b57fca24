/*
 * Keeps a files for each process. Events are seen before the model applies them, so what a change
 * replaces is read from the model, and what it brings from the event.
 */
#include "answers/lifetimes.h"

#include <string.h>

#include "answers/process-files.h"
#include "base/clock.h"

#define HOLD_BACK_SPAN (10 * SECOND)
#define HOLD_BACK_MAX 65536

struct lifetimes {
	lifetime_sink ended;
	void *context;
	struct idmap by_pid;  /* Of struct process_files. */
	uint32_t changed_pid; /* The last event may have changed who this is. */
	uint64_t now;
	bool exact; /* Whether @now is when the change happened, not when it was found. */
	ARRAY(struct lifetime) held_back;
	size_t n_passed_on;
};

/* A short lifetime can end before its file's object is logged, and then waits for that. */
static int tell_or_hold_back(void *context, const struct lifetime *lifetime)
{
	struct lifetimes *lifetimes = context;

	if (lifetime->file->object || !lifetime->file->id.version)
		return lifetimes->ended(lifetimes->context, lifetime);
	if (array_push(&lifetimes->held_back, *lifetime) < 0)
		return -ENOMEM;
	file_ref(lifetime->file);
	text_ref(lifetime->comm);
	text_ref(lifetime->cgroup);
	pod_ref(&lifetime->pod);
	return 0;
}

static void release(struct lifetime *lifetime)
{
	file_unref(lifetime->file);
	text_unref(lifetime->comm);
	text_unref(lifetime->cgroup);
	pod_unref(&lifetime->pod);
}

static int pass_on(struct lifetimes *lifetimes, bool all)
{
	struct lifetime *items = lifetimes->held_back.items;
	size_t *n = &lifetimes->held_back.n, *done = &lifetimes->n_passed_on;
	int r = 0;

	while (r == 0 && *done < *n) {
		struct lifetime *oldest = &items[*done];

		if (!all && !oldest->file->object && *n - *done < HOLD_BACK_MAX &&
		    oldest->until + HOLD_BACK_SPAN > lifetimes->now)
			break;
		r = lifetimes->ended(lifetimes->context, oldest);
		release(oldest);
		++*done;
	}
	if (*done > *n / 2) {
		*n -= *done;
		memmove(items, items + *done, *n * sizeof(*items));
		*done = 0;
	}
	return r;
}

static int settle(struct lifetimes *lifetimes, struct process_files *files)
{
	return process_files_settle(files, lifetimes->now, lifetimes->exact, tell_or_hold_back,
				    lifetimes);
}

static struct process_files *process_files_for(struct lifetimes *lifetimes, uint32_t pid)
{
	struct process_files *files = idmap_get(&lifetimes->by_pid, pid);
	if (files)
		return files;

	files = calloc(1, sizeof(*files));
	if (!files || idmap_put(&lifetimes->by_pid, pid, files) < 0) {
		free(files);
		return NULL;
	}
	files->pid = pid;
	return files;
}

static int end_files(struct lifetimes *lifetimes, uint32_t pid)
{
	struct process_files *files = idmap_remove(&lifetimes->by_pid, pid);
	if (!files)
		return 0;

	int r = process_files_lose_all(files);
	if (r == 0)
		r = settle(lifetimes, files);
	process_files_free(files);
	return r;
}

/* Ends the processes that @model, which may be NULL, does not have. */
static int end_strangers(struct lifetimes *lifetimes, const struct model *model)
{
	ARRAY(uint32_t) gone = { 0 };
	const struct process_files *files;
	int r = 0;

	IDMAP_FOREACH(&lifetimes->by_pid, files) {
		const struct process *process = model ? model_process(model, files->pid) : NULL;

		if (r == 0 &&
		    (!process || strcmp(process_id_of(model, process).text, files->id.text) != 0))
			r = array_push(&gone, files->pid);
	}
	for (size_t i = 0; r == 0 && i < gone.n; i++)
		r = end_files(lifetimes, gone.items[i]);
	free(gone.items);
	return r;
}

static void identify(struct process_files *files, const struct replay *replay)
{
	const struct model *model = replay_model(replay);
	const struct process *process = model_process(model, files->pid);

	if (!process)
		return;
	if (!files->id.text[0])
		files->id = process_id_of(model, process);
	files->inner_pid = process->inner_pid;
	text_assign(&files->comm, process->comm);
	text_assign(&files->cgroup, process->cgroup);
	pod_assign(&files->pod, &process->pod);
	files->selected = replay_selects(replay, process);
}

static int recount(struct lifetimes *lifetimes, const struct replay *replay,
		   const struct process *process)
{
	struct process_files *files = process_files_for(lifetimes, process->pid);
	if (!files || process_files_lose_all(files) < 0)
		return -ENOMEM;

	identify(files, replay);
	SPACE_FOREACH(&process->memory->space, mapping)
		if (file_is_backed(mapping->file) &&
		    process_files_gain(files, mapping,
				       replay_wall_time(replay, MAX(mapping->born, process->since)),
				       !mapping->uncertain) < 0)
			return -ENOMEM;
	return settle(lifetimes, files);
}

static int take_state(struct lifetimes *lifetimes, const struct replay *replay)
{
	const struct model *model = replay_model(replay);
	const struct process *process;

	lifetimes->exact = false;
	int r = end_strangers(lifetimes, model);
	IDMAP_FOREACH(&model->processes, process)
		if (r == 0)
			r = recount(lifetimes, replay, process);
	return r;
}

static int take_fork(struct lifetimes *lifetimes, const struct event *event)
{
	lifetimes->exact = false; /* Whoever had this pid has gone unseen. */
	int r = end_files(lifetimes, event->pid);
	if (r < 0)
		return r;

	const struct process_files *parent = idmap_get(&lifetimes->by_pid, event->fork.space_pid);
	struct process_files *child = process_files_for(lifetimes, event->pid);
	if (!child)
		return -ENOMEM;
	if (!parent || event->fork.kind == FORK_FOUND)
		return 0;
	return process_files_inherit(child, parent, lifetimes->now);
}

static int take_move(struct lifetimes *lifetimes, struct process_files *files,
		     const struct space *space, const struct event_move *move)
{
	SPACE_FOREACH_IN(space, move->start, move->end, mapping) {
		struct mapping part = mapping_clip(mapping, move->start, move->end);
		uint64_t shift = move->to - move->start;

		if (process_files_lose(files, space, part.start + shift, part.end + shift) < 0 ||
		    (move->keeps_source &&
		     process_files_gain(files, &part, lifetimes->now, true) < 0))
			return -ENOMEM;
	}
	return 0;
}

static int take_change(struct lifetimes *lifetimes, const struct process *process,
		       const struct event *event)
{
	struct process_files *files = idmap_get(&lifetimes->by_pid, process->pid);
	const struct space *space = &process->memory->space;
	const struct event_map *map = &event->map;
	int r;

	if (!files)
		return 0;
	if (event->type == EVENT_EXEC) {
		r = process_files_lose_all(files);
	} else if (event->type == EVENT_UNMAP) {
		r = process_files_lose(files, space, event->unmap.start, event->unmap.end);
	} else if (event->type == EVENT_MOVE) {
		r = take_move(lifetimes, files, space, &event->move);
	} else {
		struct mapping fresh = {
			.start = map->start, .end = map->end, .file = map->file, .perms = map->perms
		};

		r = process_files_lose(files, space, map->start, map->end);
		if (r == 0)
			r = process_files_gain(files, &fresh, lifetimes->now,
					       !(map->flags & MAP_UNCERTAIN));
	}
	return r < 0 ? r : settle(lifetimes, files);
}

static int take_change_for_users(struct lifetimes *lifetimes, const struct model *model,
				 const struct event *event)
{
	const struct process *process = model_process(model, event->pid), *user;
	int r = 0;

	if (!process)
		return 0;
	if (process->memory->users == 1 || event->type == EVENT_EXEC)
		return take_change(lifetimes, process, event);
	IDMAP_FOREACH(&model->processes, user)
		if (r == 0 && user->memory == process->memory)
			r = take_change(lifetimes, user, event);
	return r;
}

static int take_event(struct lifetimes *lifetimes, const struct model *model,
		      const struct event *event)
{
	lifetimes->exact = !event->synthesized;
	switch (event->type) {
	case EVENT_FORK:
		lifetimes->changed_pid = event->pid;
		return event->fork.kind == FORK_THREAD ? 0 : take_fork(lifetimes, event);
	case EVENT_COMM:
	case EVENT_CGROUP:
		lifetimes->changed_pid = event->pid;
		return 0;
	case EVENT_EXEC:
		lifetimes->changed_pid = event->pid;
		return take_change_for_users(lifetimes, model, event);
	case EVENT_MAP:
	case EVENT_UNMAP:
	case EVENT_MOVE:
		return take_change_for_users(lifetimes, model, event);
	case EVENT_EXIT:
		lifetimes->exact = event->exit.kind == EXIT_SEEN;
		return model_ending_process(model, event) ? end_files(lifetimes, event->pid) : 0;
	case EVENT_RECORDING:
		lifetimes->exact = false;
		return model_is_new_boot(model, event) ? end_strangers(lifetimes, NULL) : 0;
	default:
		return 0;
	}
}

int lifetimes_take(struct lifetimes *lifetimes, const struct replay *replay, enum replay_step step,
		   const struct event *event)
{
	if (lifetimes->changed_pid && step != REPLAY_STATE) {
		struct process_files *files = idmap_get(&lifetimes->by_pid, lifetimes->changed_pid);

		if (files)
			identify(files, replay);
	}
	lifetimes->changed_pid = 0;
	/* What a reboot ended was last known to be there before it. */
	if (step != REPLAY_EVENT || !model_is_new_boot(replay_model(replay), event))
		lifetimes->now = replay_now(replay);

	int r = pass_on(lifetimes, false);
	if (r < 0 || step == REPLAY_END)
		return r;
	if (step == REPLAY_STATE)
		return take_state(lifetimes, replay);
	return take_event(lifetimes, replay_model(replay), event);
}

int lifetimes_flush(struct lifetimes *lifetimes)
{
	return pass_on(lifetimes, true);
}

static int compare_pids(const void *a, const void *b)
{
	const struct process_files *x = *(struct process_files *const *)a,
				   *y = *(struct process_files *const *)b;

	return COMPARE(x->pid, y->pid);
}

int lifetimes_visit_open(const struct lifetimes *lifetimes, lifetime_sink visit, void *context)
{
	ARRAY(const struct process_files *) sorted = { 0 };
	const struct process_files *files;
	int r = 0;

	IDMAP_FOREACH(&lifetimes->by_pid, files)
		if (r == 0 && files->selected)
			r = array_push(&sorted, files);
	array_sort(&sorted, compare_pids);
	for (size_t i = 0; r == 0 && i < sorted.n; i++)
		r = process_files_visit(sorted.items[i], visit, context);
	free(sorted.items);
	return r;
}

struct lifetimes *lifetimes_new(lifetime_sink ended, void *context)
{
	struct lifetimes *lifetimes = calloc(1, sizeof(*lifetimes));

	if (lifetimes) {
		lifetimes->ended = ended;
		lifetimes->context = context;
	}
	return lifetimes;
}

void lifetimes_free(struct lifetimes *lifetimes)
{
	struct process_files *files;

	if (!lifetimes)
		return;
	IDMAP_FOREACH(&lifetimes->by_pid, files)
		process_files_free(files);
	idmap_done(&lifetimes->by_pid);
	for (size_t i = lifetimes->n_passed_on; i < lifetimes->held_back.n; i++)
		release(&lifetimes->held_back.items[i]);
	free(lifetimes->held_back.items);
	free(lifetimes);
}
