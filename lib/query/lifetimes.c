/*
 * Each process has a holding for each file that it has mapped, which counts the bytes under each
 * set of permissions. Events are seen before the model applies them, so what a change replaces is
 * read from the model, and what it brings from the event.
 */
#include "query/lifetimes.h"

#include <string.h>

#include "base/clock.h"
#include "base/hashset.h"
#include "query/filename.h"

#define PERMS_COUNT 16
#define HOLD_BACK_SPAN (10 * SECOND)
#define HOLD_BACK_MAX 65536

struct holding {
	struct file *file; /* The versioned one, once there is one. */
	uint64_t bytes[PERMS_COUNT];
	uint64_t since[PERMS_COUNT]; /* 0 where no lifetime is open. */
	uint16_t doubtful;	     /* A bit for each set of permissions. */
	bool has_code;
};

struct holder {
	struct process_id id;
	uint32_t pid, inner_pid;
	struct text *comm, *cgroup;
	bool selected;
	struct hashset holdings;
};

struct lifetimes {
	lifetime_sink ended;
	void *context;
	struct idmap holders; /* By pid. */
	uint32_t changed_pid; /* The last event may have changed who this is. */
	uint64_t now;
	bool exact; /* Whether @now is when the change happened, not when it was found. */
	ARRAY(struct lifetime) held_back;
	size_t n_passed_on;
	ARRAY(struct holding *) touched;
};

static int tell(struct lifetimes *lifetimes, const struct lifetime *lifetime)
{
	if (lifetime->file->object || !lifetime->file->id.version)
		return lifetimes->ended(lifetimes->context, lifetime);
	if (array_push(&lifetimes->held_back, *lifetime) < 0)
		return -ENOMEM;
	file_ref(lifetime->file);
	text_ref(lifetime->comm);
	text_ref(lifetime->cgroup);
	return 0;
}

static void release(struct lifetime *lifetime)
{
	file_unref(lifetime->file);
	text_unref(lifetime->comm);
	text_unref(lifetime->cgroup);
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

static bool is_told(const struct holder *holder, const struct holding *holding, unsigned perms)
{
	return holder->selected && holding->since[perms] &&
	       (!holding->has_code || (perms & (PERM_EXEC | PERM_SHARED)));
}

static struct lifetime lifetime_of(const struct holder *holder, const struct holding *holding,
				   unsigned perms)
{
	return (struct lifetime){
		.file = holding->file,
		.process = holder->id,
		.pid = holder->pid,
		.inner_pid = holder->inner_pid,
		.comm = holder->comm,
		.cgroup = holder->cgroup,
		.since = holding->since[perms],
		.perms = (uint8_t)perms,
		.certain = !(holding->doubtful & 1U << perms),
	};
}

/* Ends the lifetimes that have no bytes left, and says whether any goes on. */
static int end_empty(struct lifetimes *lifetimes, const struct holder *holder,
		     struct holding *holding)
{
	bool goes_on = false;

	for (unsigned perms = 0; perms < PERMS_COUNT; perms++) {
		if (holding->bytes[perms]) {
			goes_on = true;
			continue;
		}
		if (is_told(holder, holding, perms)) {
			struct lifetime lifetime = lifetime_of(holder, holding, perms);

			lifetime.until = MAX(lifetimes->now, lifetime.since);
			lifetime.certain &= lifetimes->exact;
			int r = tell(lifetimes, &lifetime);
			if (r < 0)
				return r;
		}
		holding->since[perms] = 0;
	}
	return goes_on;
}

static bool holds(const void *item, const void *key)
{
	const struct file *held = ((const struct holding *)item)->file;

	return held == key || (file_same_backing(held, key) &&
			       file_is_sysv_segment(held) == file_is_sysv_segment(key));
}

static void holding_free(struct holding *holding)
{
	file_unref(holding->file);
	free(holding);
}

static struct holding *holding_for(struct holder *holder, struct file *file)
{
	struct holding *holding = hashset_find(&holder->holdings, file->id.inode, holds, file);
	if (holding)
		return holding;

	holding = calloc(1, sizeof(*holding));
	if (!holding || hashset_add(&holder->holdings, file->id.inode, holding) < 0) {
		free(holding);
		return NULL;
	}
	holding->file = file_ref(file);
	return holding;
}

static int gain(struct holder *holder, const struct mapping *mapping, uint64_t since, bool exact)
{
	if (!file_is_backed(mapping->file) || mapping->start >= mapping->end)
		return 0;
	struct holding *holding = holding_for(holder, mapping->file);
	if (!holding)
		return -ENOMEM;

	unsigned perms = mapping->perms % PERMS_COUNT;
	if (mapping->file->id.version && !holding->file->object) {
		file_ref(mapping->file);
		file_unref(holding->file);
		holding->file = mapping->file;
	}
	holding->has_code |= (perms & (PERM_EXEC | PERM_SHARED)) == PERM_EXEC;
	holding->bytes[perms] += mapping->end - mapping->start;
	if (!holding->since[perms] || since < holding->since[perms]) {
		holding->since[perms] = MAX(since, 1);
		holding->doubtful &= (uint16_t) ~(1U << perms);
		holding->doubtful |= (uint16_t)(!exact << perms);
	}
	return 0;
}

/* Notes the holdings that it empties, for settle(): a gain may yet keep their lifetimes going. */
static int lose(struct lifetimes *lifetimes, struct holder *holder, const struct space *space,
		uint64_t start, uint64_t end)
{
	SPACE_FOREACH_IN(space, start, end, mapping) {
		if (!file_is_backed(mapping->file))
			continue;
		struct holding *holding = hashset_find(&holder->holdings, mapping->file->id.inode,
						       holds, mapping->file);
		if (!holding)
			continue;

		uint64_t *bytes = &holding->bytes[mapping->perms % PERMS_COUNT];
		*bytes =
			saturating_sub(*bytes, MIN(mapping->end, end) - MAX(mapping->start, start));
		if (*bytes == 0 && array_push(&lifetimes->touched, holding) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int lose_all(struct lifetimes *lifetimes, struct holder *holder)
{
	struct holding *holding;

	HASHSET_FOREACH(&holder->holdings, holding) {
		memset(holding->bytes, 0, sizeof(holding->bytes));
		if (array_push(&lifetimes->touched, holding) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_holdings(const void *a, const void *b)
{
	const struct holding *x = *(struct holding *const *)a, *y = *(struct holding *const *)b;
	int order = strcmp(x->file->path->bytes, y->file->path->bytes);

	return order ?: COMPARE(x, y);
}

static int settle(struct lifetimes *lifetimes, struct holder *holder)
{
	struct holding **touched = lifetimes->touched.items;
	size_t n = lifetimes->touched.n;

	lifetimes->touched.n = 0;
	if (n > 1)
		qsort(touched, n, sizeof(struct holding *), compare_holdings);
	for (size_t i = 0; i < n; i++) {
		if (i + 1 < n && touched[i + 1] == touched[i])
			continue;
		int r = end_empty(lifetimes, holder, touched[i]);
		if (r < 0)
			return r;
		if (r == 0) {
			hashset_remove(&holder->holdings, touched[i]->file->id.inode, touched[i]);
			holding_free(touched[i]);
		}
	}
	return 0;
}

static void holder_free(struct holder *holder)
{
	struct holding *holding;

	HASHSET_FOREACH(&holder->holdings, holding)
		holding_free(holding);
	hashset_done(&holder->holdings);
	text_unref(holder->comm);
	text_unref(holder->cgroup);
	free(holder);
}

static struct holder *holder_for(struct lifetimes *lifetimes, uint32_t pid)
{
	struct holder *holder = idmap_get(&lifetimes->holders, pid);
	if (holder)
		return holder;

	holder = calloc(1, sizeof(*holder));
	if (!holder || idmap_put(&lifetimes->holders, pid, holder) < 0) {
		free(holder);
		return NULL;
	}
	holder->pid = pid;
	return holder;
}

static int end_holder(struct lifetimes *lifetimes, uint32_t pid)
{
	struct holder *holder = idmap_remove(&lifetimes->holders, pid);
	if (!holder)
		return 0;

	int r = lose_all(lifetimes, holder);
	if (r == 0)
		r = settle(lifetimes, holder);
	holder_free(holder);
	return r;
}

/* Ends the holders that @model, which may be NULL, does not have. */
static int end_strangers(struct lifetimes *lifetimes, const struct model *model)
{
	ARRAY(uint32_t) gone = { 0 };
	const struct holder *holder;
	int r = 0;

	IDMAP_FOREACH(&lifetimes->holders, holder) {
		const struct process *process = model ? model_process(model, holder->pid) : NULL;

		if (r == 0 &&
		    (!process || strcmp(process_id_of(model, process).text, holder->id.text) != 0))
			r = array_push(&gone, holder->pid);
	}
	for (size_t i = 0; r == 0 && i < gone.n; i++)
		r = end_holder(lifetimes, gone.items[i]);
	free(gone.items);
	return r;
}

static void identify(struct holder *holder, const struct replay *replay)
{
	const struct model *model = replay_model(replay);
	const struct process *process = model_process(model, holder->pid);

	if (!process)
		return;
	if (!holder->id.text[0])
		holder->id = process_id_of(model, process);
	holder->inner_pid = process->inner_pid;
	text_assign(&holder->comm, process->comm);
	text_assign(&holder->cgroup, process->cgroup);
	holder->selected = replay_selects(replay, process);
}

static int recount(struct lifetimes *lifetimes, const struct replay *replay,
		   const struct process *process)
{
	struct holder *holder = holder_for(lifetimes, process->pid);
	if (!holder || lose_all(lifetimes, holder) < 0)
		return -ENOMEM;

	identify(holder, replay);
	SPACE_FOREACH(&process->memory->space, mapping)
		if (file_is_backed(mapping->file) &&
		    gain(holder, mapping,
			 replay_wall_time(replay, MAX(mapping->born, process->since)),
			 !mapping->uncertain) < 0)
			return -ENOMEM;
	return settle(lifetimes, holder);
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
	int r = end_holder(lifetimes, event->pid);
	if (r < 0)
		return r;

	const struct holder *parent = idmap_get(&lifetimes->holders, event->fork.space_pid);
	struct holder *child = holder_for(lifetimes, event->pid);
	if (!child)
		return -ENOMEM;
	if (!parent || event->fork.kind == FORK_FOUND)
		return 0;

	const struct holding *inherited;
	HASHSET_FOREACH(&parent->holdings, inherited) {
		struct holding *holding = holding_for(child, inherited->file);
		if (!holding)
			return -ENOMEM;

		holding->has_code = inherited->has_code;
		memcpy(holding->bytes, inherited->bytes, sizeof(holding->bytes));
		for (unsigned perms = 0; perms < PERMS_COUNT; perms++)
			holding->since[perms] = holding->bytes[perms] ? MAX(lifetimes->now, 1) : 0;
	}
	return 0;
}

static int take_move(struct lifetimes *lifetimes, struct holder *holder, const struct space *space,
		     const struct event_move *move)
{
	SPACE_FOREACH_IN(space, move->start, move->end, mapping) {
		struct mapping part = mapping_clip(mapping, move->start, move->end);
		uint64_t shift = move->to - move->start;

		if (lose(lifetimes, holder, space, part.start + shift, part.end + shift) < 0 ||
		    (move->keeps_source && gain(holder, &part, lifetimes->now, true) < 0))
			return -ENOMEM;
	}
	return 0;
}

static int take_change(struct lifetimes *lifetimes, const struct process *process,
		       const struct event *event)
{
	struct holder *holder = idmap_get(&lifetimes->holders, process->pid);
	const struct space *space = &process->memory->space;
	const struct event_map *map = &event->map;
	int r;

	if (!holder)
		return 0;
	if (event->type == EVENT_EXEC) {
		r = lose_all(lifetimes, holder);
	} else if (event->type == EVENT_UNMAP) {
		r = lose(lifetimes, holder, space, event->unmap.start, event->unmap.end);
	} else if (event->type == EVENT_MOVE) {
		r = take_move(lifetimes, holder, space, &event->move);
	} else {
		struct mapping fresh = {
			.start = map->start, .end = map->end, .file = map->file, .perms = map->perms
		};

		r = lose(lifetimes, holder, space, map->start, map->end);
		if (r == 0)
			r = gain(holder, &fresh, lifetimes->now, !(map->flags & MAP_UNCERTAIN));
	}
	return r < 0 ? r : settle(lifetimes, holder);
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
		lifetimes->exact = event->exit_kind == EXIT_SEEN;
		return model_ending_process(model, event) ? end_holder(lifetimes, event->pid) : 0;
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
		struct holder *holder = idmap_get(&lifetimes->holders, lifetimes->changed_pid);

		if (holder)
			identify(holder, replay);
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

struct open_holding {
	const struct holder *holder;
	const struct holding *holding;
};

static int compare_open(const void *a, const void *b)
{
	const struct open_holding *x = a, *y = b;

	if (x->holder != y->holder)
		return x->holder->pid < y->holder->pid ? -1 : 1;
	return compare_holdings(&x->holding, &y->holding);
}

int lifetimes_visit_open(const struct lifetimes *lifetimes, lifetime_sink visit, void *context)
{
	ARRAY(struct open_holding) all = { 0 };
	const struct holder *holder;
	const struct holding *holding;
	int r = 0;

	IDMAP_FOREACH(&lifetimes->holders, holder)
		HASHSET_FOREACH(&holder->holdings, holding)
			if (r == 0 && holder->selected)
				r = array_push(&all, (struct open_holding){ holder, holding });
	array_sort(&all, compare_open);

	for (size_t i = 0; i < all.n; i++) {
		holder = all.items[i].holder;
		holding = all.items[i].holding;
		for (unsigned perms = 0; r == 0 && perms < PERMS_COUNT; perms++) {
			if (!is_told(holder, holding, perms))
				continue;
			struct lifetime lifetime = lifetime_of(holder, holding, perms);

			r = visit(context, &lifetime);
		}
	}
	free(all.items);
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
	struct holder *holder;

	if (!lifetimes)
		return;
	IDMAP_FOREACH(&lifetimes->holders, holder)
		holder_free(holder);
	idmap_done(&lifetimes->holders);
	for (size_t i = lifetimes->n_passed_on; i < lifetimes->held_back.n; i++)
		release(&lifetimes->held_back.items[i]);
	free(lifetimes->held_back.items);
	free(lifetimes->touched.items);
	free(lifetimes);
}
