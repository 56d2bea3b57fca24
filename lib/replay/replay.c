/* An item of the log lies before the window, inside it or beyond it, and is taken accordingly. */
#include "replay/replay.h"

#include "replay/filter.h"
#include "replay/held-files.h"
#include "replay/peek.h"
#include "time/clocks.h"

/* The recorder reads an ordinary file within this time. Gaps that come later are in an index. */
#define LOOK_AHEAD (2 * SECOND)
_Static_assert(LOOK_AHEAD > LATE_GAP_DELAY, "no gap may fall between the two");
#define PROGRESS_STEP 32768

enum phase {
	PHASE_BEFORE,
	PHASE_INSIDE,
	PHASE_BEYOND,
};

struct replay {
	struct selection selection;
	struct filter filter;
	struct pool *pool;
	struct peek ahead;
	struct timeline timeline;
	struct clocks clocks;
	struct coverage coverage;
	struct model model;

	uint32_t focus;

	/* Since the last checkpoint. Later events go on, but may refer to what was lost. */
	struct gap damage;
	bool is_damaged;

	enum phase phase;
	struct log_time now;
	const struct event *lent; /* Yet to be applied. */
	struct event missed_exit;

	/* While the coverage has a gap for the log's end: what it was without that. */
	bool has_end_gap;
	struct gap_totals gaps_before_end;
	size_t n_gaps_before_end;

	uint64_t horizon_base; /* Once looking ahead, the first monotonic time beyond the window. */
	struct held_files unnamed; /* Those in the window's stacks that had no object yet. */

	progress_sink tell;
	void *tell_context;
	uint64_t events;
};

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	model_done(&replay->model);
	coverage_done(&replay->coverage);
	clocks_done(&replay->clocks);
	timeline_done(&replay->timeline);
	filter_done(&replay->filter);
	peek_done(&replay->ahead);
	held_files_done(&replay->unnamed);
	pool_release(replay->pool);
	free(replay);
}

static bool precedes_window(const struct replay *replay, const struct log_time *time)
{
	const struct edge *edge = &replay->timeline.since;

	return edge->time.wall &&
	       edge_compare(edge, time, log_reader_epoch(replay->ahead.reader)) < 0;
}

static bool follows_window(const struct replay *replay, const struct log_time *time)
{
	const struct edge *edge = &replay->timeline.until;

	return edge->time.wall &&
	       edge_compare(edge, time, log_reader_epoch(replay->ahead.reader)) > 0;
}

static bool are_mappings_wanted(const struct replay *replay, uint32_t pid)
{
	if (replay->ahead.skips_mappings)
		return false;
	if (replay->focus == 0 || replay->focus == pid)
		return true;

	/* Until it is born any process may be its parent, and it can share its memory. */
	const struct process *focused = model_process(&replay->model, replay->focus);
	return !replay_selects(replay, focused) || focused->memory->users > 1;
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
	struct log_time end = timeline_boot_end(&replay->timeline, &replay->ahead.previous);
	struct log_time since = instant_by(&end, end.monotonic + 1);
	struct log_time until = instant_by(&replay->ahead.time, replay->ahead.time.monotonic - 1);
	struct gap gap = { .since = since.wall, .until = until.wall, .cause = GAP_RESTART };

	if ((replay->phase == PHASE_BEYOND && replay->now.monotonic < since.monotonic) ||
	    precedes_window(replay, &until))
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
	struct log_time since = instant_by(&replay->ahead.time, event->gap.since);
	struct log_time until = instant_by(&replay->ahead.time, end);
	struct gap gap = replay_gap(replay, event);

	since.wall = gap.since;
	gap.until = replay_wall_time(replay, end);
	if (gap.cause == GAP_DAMAGE && replay->phase != PHASE_BEYOND) {
		replay->damage = gap;
		replay->is_damaged = true;
	}
	if (follows_window(replay, &since) || precedes_window(replay, &until) ||
	    !gap_is_selected(replay, event->pid))
		return 0;
	return coverage_add_gap(&replay->coverage, &gap);
}

/* Leaves the item ahead behind, after noting what it says about time and gaps. */
static int pass_item(struct replay *replay)
{
	const struct log_time *before = &replay->ahead.previous, *time = &replay->ahead.time;
	const struct event *event = peek_event(&replay->ahead);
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
	peek_pass(&replay->ahead);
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

static int note_stack(struct replay *replay, const struct stack *stack)
{
	/* Nothing lies beyond a window that has no end. */
	if (!stack || !replay->timeline.until.time.wall)
		return 0;
	for (size_t i = 0; i < stack->depth; i++) {
		struct file *file = stack->frames[i].file;

		if (file && !file->object && file->id.version &&
		    held_files_add(&replay->unnamed, file) < 0)
			return -ENOMEM;
	}
	return 0;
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
	bool is_wanted = !event_changes_mappings(event) || are_mappings_wanted(replay, event->pid);
	int r = is_wanted ? model_apply(&replay->model, event) : 0;

	/* A snapshot vouches for the recorder's model, which had the events that damage took. */
	if (replay->is_damaged && event->type == EVENT_SNAPSHOT &&
	    model_process(&replay->model, event->pid))
		model_process(&replay->model, event->pid)->memory->uncertain = true;
	if (r < 0 || replay->phase != PHASE_INSIDE)
		return r;
	note_event(replay, event);
	return note_stack(replay, event_stack(event));
}

static void reach(struct replay *replay, struct log_time time)
{
	replay->now = time;
	replay->coverage.until = time.wall;
}

static int enter_window(struct replay *replay, struct mmapd_error *err)
{
	bool is_early = precedes_window(replay, &replay->ahead.previous);

	replay->phase = PHASE_INSIDE;
	reach(replay, is_early ? edge_instant(&replay->timeline.since, &replay->ahead.previous,
					      &replay->ahead.time)
			       : replay->ahead.previous);
	if (replay->coverage.since == 0)
		replay->coverage.since = replay->now.wall;
	note_state(replay);
	if (replay->is_damaged && replay->damage.until < replay->now.wall) {
		replay->damage.until = replay->now.wall;
		if (coverage_add_gap(&replay->coverage, &replay->damage) < 0)
			return error_no_memory(err);
	}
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

/* Damage can take an exit. It is made up here, so that no process leaves the model unannounced. */
static bool lend_missed_exit(struct replay *replay, const struct event *next)
{
	const struct thread *thread = model_displaced_thread(&replay->model, next);

	if (!thread)
		return false;
	replay->missed_exit = (struct event){
		.time = next->time,
		.pid = thread->process->pid,
		.tid = thread->tid,
		.type = EVENT_EXIT,
		.synthesized = true,
		.exit.kind = EXIT_MISSED,
	};
	replay->lent = &replay->missed_exit;
	if (replay->phase == PHASE_INSIDE && same_boot(replay->now.boot, replay->ahead.time.boot))
		reach(replay, replay->ahead.time);
	return true;
}

static int note_end_of_log(struct replay *replay)
{
	struct gap gap = { replay->now.wall, replay->timeline.unrecorded_until,
			   .cause = GAP_LOG_END };
	bool is_relevant = !replay->selection.pid;
	const struct process *process;

	if (gap.until <= gap.since)
		return 0;
	IDMAP_FOREACH(&replay->model.processes, process)
		is_relevant |= replay_selects(replay, process);
	if (!is_relevant)
		return 0;
	replay->has_end_gap = true;
	replay->gaps_before_end = replay->coverage.mapping_gaps;
	replay->n_gaps_before_end = replay->coverage.gaps.n;
	return coverage_add_gap(&replay->coverage, &gap);
}

/* The caller reads on, so the log may have caught up. */
static void withdraw_end_gap(struct replay *replay)
{
	if (!replay->has_end_gap)
		return;
	replay->has_end_gap = false;
	replay->coverage.mapping_gaps = replay->gaps_before_end;
	replay->coverage.gaps.n = replay->n_gaps_before_end;
}

/* Returns the step that the item ahead makes inside the window, or -ENOMEM. */
static int take_item(struct replay *replay, const struct event **ret)
{
	enum item_kind item = replay->ahead.kind;
	const struct event *event = replay->ahead.event;

	withdraw_end_gap(replay);
	if (item == ITEM_EVENT && lend_missed_exit(replay, event)) {
		*ret = replay->lent;
		return REPLAY_EVENT;
	}
	if (pass_item(replay) < 0)
		return -ENOMEM;
	if (replay->phase == PHASE_INSIDE)
		reach(replay, replay->ahead.previous);
	if (item == ITEM_EVENT) {
		*ret = replay->lent = event;
		if (replay->tell && ++replay->events % PROGRESS_STEP == 0 &&
		    replay->phase == PHASE_INSIDE)
			show_progress(replay);
		return REPLAY_EVENT;
	}
	if (item == ITEM_END)
		return note_end_of_log(replay) < 0 ? -ENOMEM : REPLAY_END;
	model_done(&replay->model);
	replay->is_damaged = false;
	replay->model = replay->ahead.checkpoint;
	replay->ahead.checkpoint = (struct model){ 0 };
	if (replay->phase == PHASE_INSIDE)
		note_state(replay);
	return REPLAY_STATE;
}

static bool opens_window(const struct replay *replay)
{
	if (replay->ahead.kind == ITEM_END && !replay->selection.follows)
		return true;
	/* The checkpoint that was sought comes first, wherever the window starts. */
	if (replay->ahead.kind == ITEM_CHECKPOINT && !replay->model.has_recording &&
	    !follows_window(replay, &replay->ahead.time))
		return false;
	return !precedes_window(replay, &replay->ahead.time);
}

int replay_next(struct replay *replay, const struct event **ret, struct mmapd_error *err)
{
	for (;;) {
		if (replay_apply(replay) < 0)
			return error_no_memory(err);
		if (replay->phase == PHASE_BEYOND)
			return REPLAY_END;
		int r = peek_fill(&replay->ahead, replay->model.last_serial, err);
		if (r < 0)
			return r;

		if (replay->phase == PHASE_BEFORE && opens_window(replay))
			return enter_window(replay, err);
		if (replay->phase == PHASE_INSIDE && follows_window(replay, &replay->ahead.time)) {
			replay->phase = PHASE_BEYOND;
			reach(replay, edge_instant(&replay->timeline.until, &replay->ahead.previous,
						   &replay->ahead.time));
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
	while (same_boot(replay->now.boot, replay->ahead.previous.boot) &&
	       !(awaited && awaited->object)) {
		int r = peek_fill(&replay->ahead, replay->model.last_serial, err);
		if (r < 0)
			return r;

		const struct event *event = peek_event(&replay->ahead);
		bool is_last = replay->ahead.kind == ITEM_END;
		if (replay->horizon_base == 0)
			replay->horizon_base = replay->ahead.time.monotonic;
		if (saturating_sub(replay->ahead.time.monotonic, replay->horizon_base) > span)
			break;
		if (pass_item(replay) < 0 || (event && event->type == EVENT_OBJECT &&
					      model_apply(&replay->model, event) < 0))
			return error_no_memory(err);
		if (is_last)
			break;
	}
	return 0;
}

static int look_beyond(struct replay *replay, bool wants_objects, struct mmapd_error *err)
{
	const struct log_reader *reader = replay->ahead.reader;

	note_poll_age(replay);
	int r = read_beyond(replay, 0, NULL, err);
	if (r < 0)
		return r;

	uint64_t span = saturating_sub(log_reader_late_gaps_until(reader, &replay->now),
				       replay->horizon_base);
	if (wants_objects || log_reader_may_have_gap(reader, replay->horizon_base + LOOK_AHEAD))
		span = MAX(span, LOOK_AHEAD);
	return read_beyond(replay, span, NULL, err);
}

int replay_look_ahead(struct replay *replay, struct mmapd_error *err)
{
	const struct file *file;
	int r = look_beyond(replay, true, err);

	IDMAP_FOREACH(&replay->unnamed.by_address, file)
		r = r ?: replay_await_object(replay, file, err);
	return r;
}

int replay_look_for_gaps(struct replay *replay, struct mmapd_error *err)
{
	return look_beyond(replay, false, err);
}

int replay_await_object(struct replay *replay, const struct file *file, struct mmapd_error *err)
{
	if (!file || file->id.version == 0)
		return 0;
	return read_beyond(replay, OBJECT_DELAY_MAX, file, err);
}

int replay_seek(struct replay *replay, struct log_position position, struct mmapd_error *err)
{
	size_t epoch = timeline_find_position(&replay->timeline, position);

	model_done(&replay->model);
	held_files_done(&replay->unnamed);
	replay->phase = PHASE_BEFORE;
	replay->lent = NULL;
	replay->horizon_base = 0;
	replay->has_end_gap = false;
	replay->is_damaged = false;
	replay->now = replay->timeline.epochs.items[epoch].since;
	if (clocks_reset(&replay->clocks, replay->timeline.epochs.items, epoch) < 0)
		return error_no_memory(err);
	return peek_seek(&replay->ahead, position, &replay->now, err);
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
		r = log_reader_open(dir, replay->pool, &replay->ahead.reader, err);
	if (r >= 0)
		r = timeline_load(timeline, replay->ahead.reader, selection, err);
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
	replay->ahead.skips_mappings = true;
}

void replay_focus(struct replay *replay, uint32_t pid)
{
	replay->focus = pid;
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
	return replay->ahead.reader;
}

const struct timeline *replay_timeline(const struct replay *replay)
{
	return &replay->timeline;
}

void replay_set_progress(struct replay *replay, progress_sink tell, void *context)
{
	replay->tell = tell;
	replay->tell_context = context;
}
