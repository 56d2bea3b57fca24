#include "report/gather.h"

#include <string.h>

#include "cli/message.h"
#include "replay/peek.h"
#include "report/deaths.h"
#include "report/downsampler.h"
#include "report/holdings.h"
#include "report/mapping-history.h"
#include "report/series.h"
#include "report/stale-files.h"
#include "report/trends.h"

struct selected_process {
	uint32_t pid, entity;
	struct process_id id;
	bool is_single; /* It is an entity of its own. Only then it has a history and trends. */
	bool borrows;	/* Its address space is another's, as after vfork, and counts there. */
	struct report_point counted;
	struct holder holder;
	struct space_history history;
	struct memory_trends trends;
};

struct gathering {
	struct report *report;
	const struct entities *entities;
	struct replay *replay;
	const struct model *model;
	struct idmap selected; /* By pid. */
	uint32_t slice;	       /* It never goes back, even if the clock does. */
	uint64_t polled_since; /* 0 while unmaps are traced. */

	struct series series;
	struct map_sites sites;
	struct holdings holdings;
	struct mapping_history history;
	struct downsampler *downsampler;
	struct endings endings;
	struct ending_search ending_search;
	struct stale_files stale;
};

/* Why a process is no longer followed. */
enum parting {
	PARTING_UNSELECTED,
	PARTING_DIED,
	PARTING_DETACHED,
	PARTING_WINDOW_ENDED,
};

static void selected_process_free(struct selected_process *selected)
{
	holder_done(&selected->holder);
	space_history_done(&selected->history);
	memory_trends_done(&selected->trends);
	free(selected);
}

static void gathering_done(struct gathering *gathering)
{
	struct selected_process *selected;

	IDMAP_FOREACH(&gathering->selected, selected)
		selected_process_free(selected);
	idmap_done(&gathering->selected);
	series_done(&gathering->series);
	map_sites_done(&gathering->sites);
	holdings_done(&gathering->holdings);
	boxes_done(&gathering->history.boxes);
	downsampler_free(gathering->downsampler);
	ending_search_done(&gathering->ending_search);
	endings_done(&gathering->endings);
	lifetimes_free(gathering->stale.lifetimes);
}

static void mark(struct gathering *gathering, const struct selected_process *selected,
		 enum slice_mark what)
{
	report_mark(gathering->report, selected->entity, gathering->slice, gathering->slice, what);
}

static void set_polling(struct gathering *gathering, bool polls)
{
	uint64_t now = replay_now(gathering->replay);

	if (gathering->polled_since && !polls)
		report_mark_time(gathering->report, REPORT_EVERYTHING, gathering->polled_since, now,
				 MARK_POLLED);
	gathering->polled_since = polls ? gathering->polled_since ?: now : 0;
}

/* Ends the slices before @next. The model has been as it is through all but the first of them. */
static int advance(struct gathering *gathering, uint32_t next)
{
	bool is_due = holdings_are_due(&gathering->holdings, gathering->slice, next);
	uint32_t last = MIN(next, gathering->report->n_slices - 1);
	struct selected_process *selected;

	IDMAP_FOREACH(&gathering->selected, selected) {
		const struct process *process = model_process(gathering->model, selected->pid);

		if (process && process->memory->uncertain)
			report_mark(gathering->report, selected->entity, gathering->slice + 1, last,
				    MARK_UNSETTLED_AT_START);
		if (is_due && selected->holder.has_changed &&
		    holdings_count(&gathering->holdings, &selected->holder, selected->entity,
				   selected->borrows ? NULL : process, gathering->slice) < 0)
			return -ENOMEM;
	}
	gathering->slice = last;
	return 0;
}

static int catch_up(struct gathering *gathering)
{
	const struct report *report = gathering->report;
	uint64_t now = replay_now(gathering->replay);

	if (gathering->slice + 1 == report->n_slices ||
	    now < report->since + (gathering->slice + 1) * report->slice_span)
		return 0;
	return advance(gathering, report_slice(report, now));
}

static int recount(struct gathering *gathering, struct selected_process *selected,
		   const struct process *process)
{
	selected->counted.slice = gathering->slice;
	return series_update(&gathering->series, &selected->counted,
			     selected->borrows ? NULL : process);
}

static int take_last_state(struct gathering *gathering, struct selected_process *selected,
			   const struct process *process, enum parting parting)
{
	static const enum box_end endings[] = { [PARTING_UNSELECTED] = BOX_UNWATCHED,
						[PARTING_DIED] = BOX_EXITED,
						[PARTING_DETACHED] = BOX_UNWATCHED,
						[PARTING_WINDOW_ENDED] = BOX_LASTS };

	if ((parting == PARTING_DIED || parting == PARTING_DETACHED) &&
	    holdings_count_final(&gathering->holdings, &selected->holder, selected->entity, process,
				 gathering->slice, selected->is_single) < 0)
		return -ENOMEM;
	if (!selected->is_single)
		return 0;

	uint64_t until = gathering->report->entities.items[selected->entity].until;
	bool returns =
		parting == PARTING_DETACHED && (!until || until > replay_now(gathering->replay));
	if (parting != PARTING_UNSELECTED && !returns)
		trends_describe(gathering->report, selected->entity, &selected->trends,
				gathering->replay, process, parting == PARTING_DIED);
	return mapping_history_end(&gathering->history, &selected->history, process,
				   endings[parting]);
}

/* @process is NULL if the model has lost it, and its mappings with it. */
static int drop(struct gathering *gathering, struct selected_process *selected,
		const struct process *process, enum parting parting)
{
	bool lasts = parting == PARTING_WINDOW_ENDED;
	int r = process && !selected->borrows
			? take_last_state(gathering, selected, process, parting)
			: 0;

	if (r == 0)
		r = holdings_count(&gathering->holdings, &selected->holder, selected->entity, NULL,
				   lasts ? gathering->report->n_slices : gathering->slice);
	if (r == 0 && !lasts)
		r = recount(gathering, selected, NULL);
	selected_process_free(idmap_remove(&gathering->selected, selected->pid));
	return r;
}

/* With @only_lost, those that the model still has stay. */
static int drop_all(struct gathering *gathering, bool only_lost, enum parting parting)
{
	const struct model *model = gathering->model;
	ARRAY(struct selected_process *) all = { 0 };
	struct selected_process *selected;
	int r = 0;

	IDMAP_FOREACH(&gathering->selected, selected)
		if (r == 0)
			r = array_push(&all, selected);
	for (size_t i = 0; r == 0 && i < all.n; i++) {
		const struct process *process = model_process(model, all.items[i]->pid);

		if (process &&
		    strcmp(process_id_of(model, process).text, all.items[i]->id.text) != 0)
			process = NULL;
		if (!process || !only_lost)
			r = drop(gathering, all.items[i], process, parting);
	}
	free(all.items);
	return r;
}

static struct selected_process *select_process(struct gathering *gathering,
					       const struct process *process)
{
	const struct process *parent = model_process(gathering->model, process->ppid);
	struct selected_process *selected = calloc(1, sizeof(*selected));

	if (!selected || idmap_put(&gathering->selected, process->pid, selected) < 0) {
		free(selected);
		return NULL;
	}
	selected->pid = process->pid;
	selected->id = process_id_of(gathering->model, process);
	selected->borrows = parent && parent != process && parent->memory == process->memory;
	/* A filter may take it only now, after it has mapped something. */
	selected->holder.has_grown = process->since < replay_instant(gathering->replay)->monotonic;
	return selected;
}

/* After anything that can change who a process is, and so whether and where it counts. */
static int meet(struct gathering *gathering, const struct process *process,
		const struct event *event)
{
	if (!process)
		return 0;

	struct selected_process *selected = idmap_get(&gathering->selected, process->pid);

	if (!replay_selects(gathering->replay, process))
		return selected ? drop(gathering, selected, process, PARTING_UNSELECTED) : 0;
	if (!selected)
		selected = select_process(gathering, process);
	if (!selected)
		return -ENOMEM;

	uint32_t entity = entity_of(gathering->entities, &selected->id, process->comm);
	if (entity != selected->entity && recount(gathering, selected, NULL) < 0)
		return -ENOMEM;
	selected->entity = selected->counted.entity = selected->history.entity = entity;
	selected->is_single = entity_is_process(gathering->entities, entity);
	selected->holder.has_changed = true;

	bool is_forked = event && event->type == EVENT_FORK && event->fork.kind != FORK_FOUND;
	if (process->memory->uncertain && (!event || is_forked))
		mark(gathering, selected, MARK_UNSETTLED);
	if (!event && process->heap.state > HEAP_FOLLOWED && process->memory->blocks.n_mappings)
		mark(gathering, selected, MARK_HEAP_STOPPED);
	if (selected->is_single && (!event || event->type == EVENT_EXEC) &&
	    trends_take(&selected->trends, gathering->replay, process, event) < 0)
		return -ENOMEM;
	return recount(gathering, selected, process);
}

static int take_state(struct gathering *gathering)
{
	const struct process *process;
	int r = baselines_take_state(&gathering->holdings.baselines, gathering->replay)
			?: drop_all(gathering, true, PARTING_UNSELECTED);

	IDMAP_FOREACH(&gathering->model->processes, process)
		r = r ?: meet(gathering, process, NULL);
	set_polling(gathering, gathering->model->has_recording &&
				       gathering->model->recording.unmaps == UNMAPS_POLL);
	return r;
}

/* The baselines are the last to see an event before it is applied. */
static int apply(struct gathering *gathering, const struct event *event)
{
	return baselines_take_event(&gathering->holdings.baselines, gathering->replay, event)
		       ?: replay_apply(gathering->replay);
}

static int take_change(struct gathering *gathering, struct selected_process *selected,
		       const struct event *event)
{
	const struct process *process = model_process(gathering->model, event->pid);

	if (selected->borrows) {
		const struct process *lender = model_process(gathering->model, process->ppid);

		if (!lender || lender->memory != process->memory)
			selected->borrows = false;
		else if ((selected = idmap_get(&gathering->selected, lender->pid)))
			process = lender;
		else
			return apply(gathering, event);
	}
	if ((selected->is_single &&
	     mapping_history_take(&gathering->history, &selected->history, process, event) < 0) ||
	    holdings_take(&gathering->holdings, &selected->holder, process, event) < 0 ||
	    apply(gathering, event) < 0 ||
	    (selected->is_single &&
	     trends_take(&selected->trends, gathering->replay, process, event) < 0))
		return -ENOMEM;
	selected->counted.slice = gathering->slice;
	return series_update_mappings(&gathering->series, &selected->counted, process);
}

static int take_sample(struct gathering *gathering, const struct selected_process *selected,
		       const struct event *event)
{
	if (stack_is_of_exited_children(event->sample.stack))
		mark(gathering, selected, MARK_EXITED_CHILDREN);
	return downsampler_take(gathering->downsampler, selected->entity, gathering->replay, event,
				report_tag(selected->entity, gathering->slice));
}

/* Of a selected process, after the event was applied. */
static int take_news(struct gathering *gathering, struct selected_process *selected,
		     const struct event *event)
{
	const struct process *process = model_process(gathering->model, event->pid);

	switch (event->type) {
	case EVENT_SNAPSHOT:
		selected->holder.has_changed = true;
		if (process->memory->uncertain)
			mark(gathering, selected, MARK_UNSETTLED);
		return 0;
	case EVENT_HEAP:
		selected->holder.has_changed = true;
		if (event->heap.state > HEAP_FOLLOWED)
			mark(gathering, selected, MARK_HEAP_STOPPED);
		return 0;
	case EVENT_USAGE:
	case EVENT_LIMITS:
		if (selected->is_single &&
		    trends_take(&selected->trends, gathering->replay, process, event) < 0)
			return -ENOMEM;
		return recount(gathering, selected, process);
	default:
		return 0;
	}
}

static int take_recording(struct gathering *gathering, const struct event *event)
{
	const struct selected_process *selected;

	set_polling(gathering, event->recording->unmaps == UNMAPS_POLL);
	if (model_is_new_boot(gathering->model, event))
		return drop_all(gathering, false, PARTING_DIED);
	IDMAP_FOREACH(&gathering->selected, selected)
		if (gathering->model->recording.id != event->recording->id &&
		    model_process(gathering->model, selected->pid)->heap.state == HEAP_FOLLOWED)
			mark(gathering, selected, MARK_HEAP_STOPPED);
	return 0;
}

/* Of a selected process, before an event that may end its program or its life. */
static int take_ending(struct gathering *gathering, struct selected_process *selected,
		       const struct event *event)
{
	const struct process *process = model_process(gathering->model, event->pid);

	if (model_ending_process(gathering->model, event)) {
		bool is_detached = event->type == EVENT_EXIT && event->exit.kind == EXIT_DETACHED;

		mark(gathering, selected, MARK_EXIT);
		return drop(gathering, selected, process,
			    is_detached ? PARTING_DETACHED : PARTING_DIED);
	}

	int r = selected->is_single && !selected->borrows
			? mapping_history_take(&gathering->history, &selected->history, process,
					       event)
			: 0;
	if (event->type == EVENT_EXEC) {
		selected->borrows = false;
		reservations_done(&selected->holder.reservations);
	}
	return r;
}

static int take_event(struct gathering *gathering, const struct event *event)
{
	struct selected_process *selected = idmap_get(&gathering->selected, event->pid);
	const struct replay *replay = gathering->replay;

	if (event->type == EVENT_SAMPLE && selected)
		return take_sample(gathering, selected, event);
	if (downsampler_pass(gathering->downsampler, replay, event) < 0 ||
	    collector_take(gathering->sites.collector, replay, event, 0) < 0 ||
	    ending_search_take(&gathering->ending_search, event) < 0)
		return -ENOMEM;
	if (selected && event_changes_mappings(event))
		return take_change(gathering, selected, event);

	bool may_end =
		event->type == EVENT_FORK || event->type == EVENT_EXEC || event->type == EVENT_EXIT;
	if ((selected && may_end && take_ending(gathering, selected, event) < 0) ||
	    (event->type == EVENT_RECORDING && take_recording(gathering, event) < 0) ||
	    apply(gathering, event) < 0)
		return -ENOMEM;

	if (event_names_process(event) &&
	    !(event->type == EVENT_FORK && event->fork.kind == FORK_THREAD))
		return meet(gathering, model_process(gathering->model, event->pid), event);
	return selected && !may_end ? take_news(gathering, selected, event) : 0;
}

static int take_step(struct gathering *gathering, enum replay_step step, const struct event *event)
{
	if (stale_files_take(&gathering->stale, gathering->replay, step, event) < 0 ||
	    catch_up(gathering) < 0)
		return -ENOMEM;
	if (step != REPLAY_END)
		return step == REPLAY_EVENT ? take_event(gathering, event) : take_state(gathering);

	set_polling(gathering, false);
	return advance(gathering, gathering->report->n_slices)
		       ?: drop_all(gathering, false, PARTING_WINDOW_ENDED);
}

static int finish(struct gathering *gathering, const struct gather_source *source)
{
	struct report *report = gathering->report;

	if (stale_files_finish(&gathering->stale) < 0 || series_finish(&gathering->series) < 0 ||
	    boxes_finish(&gathering->history.boxes) < 0 ||
	    holding_sums_finish(&gathering->holdings.sums, report) < 0 ||
	    downsampler_finish(gathering->downsampler, source->symbolizer, report, &report->cpu) <
		    0 ||
	    map_sites_finish(&gathering->sites, source->symbolizer, report) < 0 ||
	    ending_search_finish(&gathering->ending_search, source->symbolizer) < 0)
		return -ENOMEM;
	return deaths_describe(report, source, &gathering->endings);
}

int gather_window(struct report *report, const struct gather_source *source, struct replay *replay,
		  struct mmapd_error *err)
{
	_cleanup_(gathering_done) struct gathering gathering = {
		.report = report,
		.entities = source->entities,
		.replay = replay,
		.model = replay_model(replay),
		.series.report = report,
		.holdings = { report,
			      replay,
			      &gathering.sites,
			      { report->n_slices, REPORT_HOLDINGS_MAX } },
		.history = { replay, &gathering.sites, { report } },
		.downsampler = downsampler_new(source->entities->prescan),
		.stale = { report, source->entities },
	};
	const struct event *event = NULL;
	int step = REPLAY_STATE;

	if (!gathering.downsampler || map_sites_start(&gathering.sites) < 0 ||
	    ending_search_start(&gathering.ending_search, &gathering.endings, replay) < 0)
		return error_no_memory(err);
	replay_set_progress(replay, progress_show, "Reading");
	while (step != REPLAY_END) {
		step = replay_next(replay, &event, err);
		if (step < 0)
			return step;
		if (take_step(&gathering, step, event) < 0)
			return error_no_memory(err);
	}
	int r = replay_look_ahead(replay, err);
	if (r < 0)
		return r;
	return finish(&gathering, source) < 0 ? error_no_memory(err) : 0;
}
