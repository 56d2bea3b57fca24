/*
 * The log is read one item ahead: an event, a whole checkpoint or the end. Its instant decides
 * whether it lies before the window, inside or beyond, and only then is it taken.
 */
#include "query/replay.h"

#include "query/clocks.h"
#include "query/filter.h"

/* The recorder notices a loss, and reads an ordinary file, within this time. */
#define LOOK_AHEAD (2 * SECOND)
#define OBJECT_DELAY_MAX MINUTE
#define PROGRESS_STEP 32768

enum phase {
	PHASE_BEFORE,
	PHASE_INSIDE,
	PHASE_BEYOND,
};

enum ahead {
	AHEAD_NOTHING,
	AHEAD_END,
	AHEAD_CHECKPOINT,
	AHEAD_EVENT,
};

struct replay {
	struct selection selection;
	struct filter filter;
	struct pool *pool;
	struct log_reader *reader;
	struct timeline timeline;
	struct clocks clocks;
	struct coverage coverage;
	struct model model;
	bool skips_mappings;

	enum phase phase;
	struct log_time now;
	const struct event *lent; /* Yet to be applied. */

	enum ahead ahead;
	struct log_time ahead_time, taken_time; /* Of the item ahead, and of the one before it. */
	const struct event *ahead_event;	/* After a checkpoint, the event that ended it. */
	struct model checkpoint;
	uint64_t horizon_base; /* Once looking ahead, the first monotonic time beyond the window. */

	void (*tell)(void *context, double fraction);
	void *tell_context;
	uint64_t events;
};

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	model_done(&replay->model);
	model_done(&replay->checkpoint);
	coverage_done(&replay->coverage);
	clocks_done(&replay->clocks);
	timeline_done(&replay->timeline);
	filter_done(&replay->filter);
	log_reader_free(replay->reader);
	pool_release(replay->pool);
	free(replay);
}

static int compare_with_epoch(const struct replay *replay, const struct edge *edge)
{
	return position_compare(log_reader_epoch(replay->reader),
				replay->timeline.epochs.items[edge->epoch].position);
}

/* Where @time, which is about the reader's position, lies from @edge: below 0 if before it. */
static int compare_with_edge(const struct replay *replay, const struct log_time *time,
			     const struct edge *edge)
{
	const struct log_time *limit = &edge->time;

	if (limit->monotonic && same_boot(time->boot, limit->boot))
		return (time->monotonic > limit->monotonic) - (time->monotonic < limit->monotonic);
	if (limit->monotonic)
		return compare_with_epoch(replay, edge) >= 0 ? 1 : -1;
	if (time->wall < limit->wall || compare_with_epoch(replay, edge) < 0)
		return -1;
	return time->wall > limit->wall;
}

static bool precedes_window(const struct replay *replay, const struct log_time *time)
{
	const struct edge *edge = &replay->timeline.since;

	return edge->time.wall && compare_with_edge(replay, time, edge) < 0;
}

static bool follows_window(const struct replay *replay, const struct log_time *time)
{
	const struct edge *edge = &replay->timeline.until;

	return edge->time.wall && compare_with_edge(replay, time, edge) > 0;
}

static struct log_time instant_of_edge(const struct replay *replay, const struct edge *edge)
{
	struct log_time time = replay->taken_time;

	if (edge->time.monotonic)
		return same_boot(edge->time.boot, time.boot)
			       ? instant_by(&time, edge->time.monotonic)
			       : edge->time;
	time.monotonic += saturating_sub(edge->time.wall, time.wall);
	time.wall = edge->time.wall;
	if (same_boot(time.boot, replay->ahead_time.boot))
		time.monotonic = MIN(time.monotonic, replay->ahead_time.monotonic);
	return time;
}

static int apply(const struct replay *replay, struct model *model, const struct event *event)
{
	if (replay->skips_mappings && (event->type == EVENT_MAP || event->type == EVENT_UNMAP ||
				       event->type == EVENT_MOVE || event->type == EVENT_JIT))
		return 0;
	return model_apply(model, event);
}

static void place_event(struct replay *replay, const struct event *event)
{
	struct log_time *time = &replay->ahead_time;

	replay->ahead = AHEAD_EVENT;
	replay->ahead_event = event;
	*time = instant_by(&replay->taken_time, event->time);
	if (event->type == EVENT_CLOCK) {
		time->wall = event->clock.realtime;
	} else if (event->type == EVENT_RECORDING) {
		/* Its clock event is yet to come. */
		struct log_time reached = log_reader_reached(replay->reader);

		if (same_boot(reached.boot, event->recording->boot))
			*time = instant_by(&reached, event->time);
		else
			time->wall = event->recording->id;
		memcpy(time->boot, event->recording->boot, BOOT_ID_SIZE);
	}
}

/* Builds it aside, since it may turn out to lie beyond the window. */
static int read_checkpoint(struct replay *replay, struct mmapd_error *err)
{
	struct model *model = &replay->checkpoint;
	struct log_time *time = &replay->ahead_time;
	const struct event *event = NULL;
	int item = LOG_CHECKPOINT;

	for (; item == LOG_CHECKPOINT || item == LOG_CHECKPOINT_EVENT;
	     item = log_reader_next(replay->reader, &event, err)) {
		if (item == LOG_CHECKPOINT) {
			model_done(model);
			model->last_serial = replay->model.last_serial;
			*time = log_reader_reached(replay->reader);
		} else if (apply(replay, model, event) < 0) {
			return error_no_memory(err);
		}
	}
	if (item < 0)
		return item;
	replay->ahead = AHEAD_CHECKPOINT;
	replay->ahead_event = item == LOG_EVENT ? event : NULL;
	return 0;
}

static int read_ahead(struct replay *replay, struct mmapd_error *err)
{
	const struct event *event = replay->ahead_event;

	if (replay->ahead != AHEAD_NOTHING)
		return 0;
	int item = event ? LOG_EVENT : log_reader_next(replay->reader, &event, err);
	if (item < 0)
		return item;
	if (item == LOG_EVENT) {
		place_event(replay, event);
	} else if (item == LOG_END) {
		struct log_time end = log_reader_reached(replay->reader);

		if (same_boot(end.boot, replay->taken_time.boot))
			end = instant_by(&replay->taken_time,
					 MAX(end.monotonic, replay->taken_time.monotonic));
		replay->ahead = AHEAD_END;
		replay->ahead_time = end;
	} else {
		return read_checkpoint(replay, err);
	}
	return 0;
}

static void note_step(struct replay *replay, const struct edge *edge, uint64_t from, uint64_t to)
{
	uint64_t wall = edge->time.wall;

	if (!edge->time.monotonic && wall >= to && wall <= from)
		replay->coverage.repeated_time = wall;
	if (!edge->time.monotonic && wall > from && wall < to && !edge->repeated)
		replay->coverage.skipped_time = wall;
}

/* Nothing was recorded between two boots, though no event of either can say so. */
static int note_reboot(struct replay *replay)
{
	struct log_time end = timeline_boot_end(&replay->timeline, &replay->taken_time);
	struct log_time since = instant_by(&end, end.monotonic + 1);
	struct log_time until = instant_by(&replay->ahead_time, replay->ahead_time.monotonic - 1);
	struct gap gap = { .since = since.wall, .until = until.wall, .cause = GAP_RESTART };

	if (follows_window(replay, &since) || precedes_window(replay, &until))
		return 0;
	return coverage_add_gap(&replay->coverage, &gap);
}

static bool gap_is_selected(struct replay *replay, uint32_t pid)
{
	const struct process *process = model_process(&replay->model, pid);

	if (pid == 0 || process)
		return pid == 0 || replay_selects(replay, process);
	return filter_may_take(&replay->filter, pid);
}

static int note_gap(struct replay *replay, const struct event *event)
{
	/* The model is wrong without knowing it for as long as a loss goes unnoticed. */
	uint64_t end =
		event->gap.samples_only ? event->gap.until : MAX(event->gap.until, event->time);
	struct log_time since = instant_by(&replay->ahead_time, event->gap.since);
	struct log_time until = instant_by(&replay->ahead_time, end);
	struct gap gap = replay_gap(replay, event);

	since.wall = gap.since;
	gap.until = replay_wall_time(replay, end);
	if (follows_window(replay, &since) || precedes_window(replay, &until) ||
	    !gap_is_selected(replay, event->pid))
		return 0;
	return coverage_add_gap(&replay->coverage, &gap);
}

/* Leaves the item ahead behind, after noting what it says about time and gaps. */
static int pass_item(struct replay *replay)
{
	const struct log_time *before = &replay->taken_time, *time = &replay->ahead_time;
	const struct event *event = replay->ahead == AHEAD_EVENT ? replay->ahead_event : NULL;
	int r = 0;

	if (!same_boot(before->boot, time->boot)) {
		r = note_reboot(replay);
		if (replay->phase != PHASE_BEYOND)
			clocks_done(&replay->clocks);
	} else if (is_clock_step(clock_offset(before), clock_offset(time))) {
		uint64_t from = time->monotonic + clock_offset(before);

		note_step(replay, &replay->timeline.since, from, time->wall);
		note_step(replay, &replay->timeline.until, from, time->wall);
	}
	if (r == 0 && clock_offset(before) != clock_offset(time) &&
	    (replay->phase != PHASE_BEYOND || same_boot(replay->now.boot, time->boot)))
		r = clocks_set(&replay->clocks, time->monotonic, clock_offset(time));
	if (r == 0 && event && event->type == EVENT_GAP)
		r = note_gap(replay, event);
	if (event)
		replay->ahead_event = NULL;
	replay->taken_time = *time;
	replay->ahead = AHEAD_NOTHING;
	return r;
}

static void note_state(struct replay *replay)
{
	const struct process *process;

	if (replay->model.has_recording)
		coverage_add_recording(&replay->coverage, &replay->model.recording);
	IDMAP_FOREACH(&replay->model.processes, process)
		if (process->memory->uncertain && replay_selects(replay, process))
			replay->coverage.unsettled = true;
}

/* After an event of the window was applied. */
static void note_event(struct replay *replay, const struct event *event)
{
	struct coverage *coverage = &replay->coverage;
	bool is_polled = event->type == EVENT_UNMAP && event->unmap.since;
	bool may_unsettle = event->type == EVENT_SNAPSHOT ||
			    (event->type == EVENT_FORK &&
			     (event->fork.kind == FORK_COPY || event->fork.kind == FORK_SHARE));

	if (event->type == EVENT_RECORDING)
		coverage_add_recording(coverage, event->recording);
	if (!is_polled && !may_unsettle)
		return;
	const struct process *process = model_process(&replay->model, event->pid);
	if (!replay_selects(replay, process))
		return;
	if (may_unsettle)
		coverage->unsettled |= process->memory->uncertain;
	else if (replay->model.recording.unmaps == UNMAPS_POLL)
		coverage->poll_delay =
			MAX(coverage->poll_delay, saturating_sub(event->time, event->unmap.since));
}

int replay_apply(struct replay *replay)
{
	const struct event *event = take_ptr(&replay->lent);

	if (!event)
		return 0;
	int r = apply(replay, &replay->model, event);
	if (r == 0 && replay->phase == PHASE_INSIDE)
		note_event(replay, event);
	return r;
}

static void reach(struct replay *replay, struct log_time time)
{
	replay->now = time;
	replay->coverage.until = time.wall;
}

static int enter_window(struct replay *replay)
{
	bool is_early = precedes_window(replay, &replay->taken_time);

	replay->phase = PHASE_INSIDE;
	reach(replay,
	      is_early ? instant_of_edge(replay, &replay->timeline.since) : replay->taken_time);
	if (replay->coverage.since == 0)
		replay->coverage.since = replay->now.wall;
	note_state(replay);
	return REPLAY_STATE;
}

static void show_progress(const struct replay *replay)
{
	uint64_t since = replay->coverage.since, until = replay->timeline.end.wall;

	if (replay->selection.until)
		until = MIN(until, replay->selection.until);
	if (until > since)
		replay->tell(replay->tell_context, (double)saturating_sub(replay->now.wall, since) /
							   (double)(until - since));
}

/* Returns the step that the item ahead makes inside the window, or -ENOMEM. */
static int take_item(struct replay *replay, const struct event **ret)
{
	enum ahead item = replay->ahead;
	const struct event *event = replay->ahead_event;

	if (pass_item(replay) < 0)
		return -ENOMEM;
	if (replay->phase == PHASE_INSIDE)
		reach(replay, replay->taken_time);
	if (item == AHEAD_EVENT) {
		*ret = replay->lent = event;
		if (replay->tell && ++replay->events % PROGRESS_STEP == 0 &&
		    replay->phase == PHASE_INSIDE)
			show_progress(replay);
		return REPLAY_EVENT;
	}
	if (item == AHEAD_END)
		return REPLAY_END;
	model_done(&replay->model);
	replay->model = replay->checkpoint;
	replay->checkpoint = (struct model){ 0 };
	if (replay->phase == PHASE_INSIDE)
		note_state(replay);
	return REPLAY_STATE;
}

static bool opens_window(const struct replay *replay)
{
	if (replay->ahead == AHEAD_END && !replay->selection.follows)
		return true;
	/* The checkpoint that was sought comes first, wherever the window starts. */
	if (replay->ahead == AHEAD_CHECKPOINT && !replay->model.has_recording &&
	    !follows_window(replay, &replay->ahead_time))
		return false;
	return !precedes_window(replay, &replay->ahead_time);
}

int replay_next(struct replay *replay, const struct event **ret, struct mmapd_error *err)
{
	for (;;) {
		if (replay_apply(replay) < 0)
			return error_no_memory(err);
		if (replay->phase == PHASE_BEYOND)
			return REPLAY_END;
		int r = read_ahead(replay, err);
		if (r < 0)
			return r;

		if (replay->phase == PHASE_BEFORE && opens_window(replay))
			return enter_window(replay);
		if (replay->phase == PHASE_INSIDE && follows_window(replay, &replay->ahead_time)) {
			replay->phase = PHASE_BEYOND;
			reach(replay, instant_of_edge(replay, &replay->timeline.until));
			return REPLAY_END;
		}
		r = take_item(replay, ret);
		if (r < 0)
			return error_no_memory(err);
		if (replay->phase == PHASE_INSIDE || r == REPLAY_END)
			return r;
	}
}

static void note_poll_age(struct replay *replay)
{
	const struct process *process;

	if (replay->model.recording.unmaps != UNMAPS_POLL)
		return;
	IDMAP_FOREACH(&replay->model.processes, process) {
		uint64_t checked_at =
			process->memory->checked_at ? process->memory->checked_at : process->since;

		if (replay_selects(replay, process))
			replay->coverage.poll_delay =
				MAX(replay->coverage.poll_delay,
				    saturating_sub(replay->now.monotonic, checked_at));
	}
}

/* Reads on for @span behind the first item beyond the window, or until @awaited has its object. */
static int read_beyond(struct replay *replay, uint64_t span, const struct file *awaited,
		       struct mmapd_error *err)
{
	replay->lent = NULL;
	replay->phase = PHASE_BEYOND;
	while (same_boot(replay->now.boot, replay->taken_time.boot) &&
	       !(awaited && awaited->object)) {
		int r = read_ahead(replay, err);
		if (r < 0)
			return r;

		const struct event *event =
			replay->ahead == AHEAD_EVENT ? replay->ahead_event : NULL;
		bool is_last = replay->ahead == AHEAD_END;
		if (replay->horizon_base == 0)
			replay->horizon_base = replay->ahead_time.monotonic;
		if (saturating_sub(replay->ahead_time.monotonic, replay->horizon_base) > span)
			break;
		if (pass_item(replay) < 0 || (event && event->type == EVENT_OBJECT &&
					      model_apply(&replay->model, event) < 0))
			return error_no_memory(err);
		if (is_last)
			break;
	}
	return 0;
}

int replay_look_ahead(struct replay *replay, struct mmapd_error *err)
{
	note_poll_age(replay);
	return read_beyond(replay, LOOK_AHEAD, NULL, err);
}

int replay_await_object(struct replay *replay, const struct file *file, struct mmapd_error *err)
{
	int r = replay_look_ahead(replay, err);

	if (r < 0 || !file || file->id.version == 0)
		return r;
	return read_beyond(replay, OBJECT_DELAY_MAX, file, err);
}

int replay_seek(struct replay *replay, struct log_position position, struct mmapd_error *err)
{
	size_t epoch = timeline_find_position(&replay->timeline, position);

	model_done(&replay->model);
	replay->phase = PHASE_BEFORE;
	replay->ahead = AHEAD_NOTHING;
	replay->lent = replay->ahead_event = NULL;
	replay->horizon_base = 0;
	replay->now = replay->taken_time = replay->timeline.epochs.items[epoch].since;
	if (clocks_reset(&replay->clocks, &replay->timeline, epoch) < 0)
		return error_no_memory(err);
	return log_reader_seek(replay->reader, position, err);
}

int replay_open(const char *dir, const struct selection *selection, struct replay **ret,
		struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = calloc(1, sizeof(*replay));
	if (!replay)
		return error_no_memory(err);

	struct timeline *timeline = &replay->timeline;
	replay->selection = *selection;
	replay->pool = pool_new();
	int r = replay->pool ? filter_init(&replay->filter, &replay->selection, err)
			     : error_no_memory(err);
	if (r >= 0)
		r = log_reader_open(dir, replay->pool, &replay->reader, err);
	if (r >= 0)
		r = timeline_load(timeline, replay->reader, selection, err);
	if (r >= 0)
		r = replay_seek(replay, timeline->epochs.items[timeline->since.epoch].position,
				err);
	if (r < 0)
		return r;

	if (timeline->since.repeated || timeline->until.repeated)
		replay->coverage.repeated_time =
			timeline->since.repeated ? selection->since : selection->until;
	*ret = take_ptr(&replay);
	return 0;
}

bool replay_is_over(const struct replay *replay)
{
	return replay->phase == PHASE_BEYOND;
}

void replay_skip_mappings(struct replay *replay)
{
	replay->skips_mappings = true;
}

const struct model *replay_model(const struct replay *replay)
{
	return &replay->model;
}

uint64_t replay_now(const struct replay *replay)
{
	return replay->now.wall;
}

const struct log_time *replay_instant(const struct replay *replay)
{
	return &replay->now;
}

uint64_t replay_wall_time(const struct replay *replay, uint64_t monotonic)
{
	return clocks_wall_time(&replay->clocks, monotonic);
}

struct gap replay_gap(const struct replay *replay, const struct event *event)
{
	return (struct gap){
		.since = replay_wall_time(replay, event->gap.since),
		.until = replay_wall_time(replay, event->gap.until),
		.lost = event->gap.lost,
		.pid = event->pid,
		.cause = event->gap.cause,
		.samples_only = event->gap.samples_only,
	};
}

bool replay_selects(const struct replay *replay, const struct process *process)
{
	/* The filter changes only in what it remembers of earlier answers. */
	return process && filter_takes((struct filter *)&replay->filter, &replay->model, process);
}

const struct coverage *replay_coverage(const struct replay *replay)
{
	return &replay->coverage;
}

struct log_reader *replay_reader(const struct replay *replay)
{
	return replay->reader;
}

const struct timeline *replay_timeline(const struct replay *replay)
{
	return &replay->timeline;
}

void replay_set_progress(struct replay *replay, void (*tell)(void *context, double fraction),
			 void *context)
{
	replay->tell = tell;
	replay->tell_context = context;
}
