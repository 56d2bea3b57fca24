#include "report/gather.h"

#include <inttypes.h>
#include <string.h>

#include "cli/message.h"
#include "replay/cgroup.h"
#include "report/downsampler.h"
#include "report/mapping-history.h"
#include "report/series.h"

#define STALE_MAX 100000

/* A selected process. */
struct selected_process {
	uint32_t pid;
	struct process_id id;
	struct space_history owner;
	struct report_point counted;
	bool borrows;	  /* Its address space is another's, as after vfork, and counts there. */
	bool being_found; /* Its first snapshot is still coming. */
};

struct gathering {
	struct report *report;
	const struct entities *entities;
	struct replay *replay;
	struct idmap selected; /* By pid. */
	struct series series;
	struct mapping_history history;
	struct downsampler *downsampler;
	struct lifetimes *lifetimes; /* NULL as long as no file is known to have been replaced. */
};

static void selected_process_free(struct selected_process *selected)
{
	space_done(&selected->owner.redrawn);
	free(selected);
}

static void gathering_done(struct gathering *gathering)
{
	struct selected_process *selected;

	IDMAP_FOREACH(&gathering->selected, selected)
		selected_process_free(selected);
	idmap_done(&gathering->selected);
	series_done(&gathering->series);
	mapping_history_done(&gathering->history);
	downsampler_free(gathering->downsampler);
	lifetimes_free(gathering->lifetimes);
}

static uint32_t slice_now(const struct gathering *gathering)
{
	return report_slice(gathering->report, replay_now(gathering->replay));
}

static int recount(struct gathering *gathering, struct selected_process *selected,
		   const struct process *process)
{
	selected->counted.slice = slice_now(gathering);
	return series_update(&gathering->series, &selected->counted,
			     selected->borrows ? NULL : process);
}

/* @process is NULL if the model has lost it, and its mappings with it. */
static int drop(struct gathering *gathering, struct selected_process *selected,
		const struct process *process, enum mappings_end how)
{
	int r = process && !selected->borrows
			? mapping_history_end(&gathering->history, &selected->owner, process, how)
			: 0;

	if (r == 0 && how != MAPPINGS_LASTING)
		r = recount(gathering, selected, NULL);
	selected_process_free(idmap_remove(&gathering->selected, selected->pid));
	return r;
}

/* With @only_lost, those that the model still has stay. */
static int drop_all(struct gathering *gathering, bool only_lost, enum mappings_end how)
{
	const struct model *model = replay_model(gathering->replay);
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
			r = drop(gathering, all.items[i], process, how);
	}
	free(all.items);
	return r;
}

static struct selected_process *select_process(struct gathering *gathering,
					       const struct process *process)
{
	const struct model *model = replay_model(gathering->replay);
	const struct process *parent = model_process(model, process->ppid);
	struct selected_process *selected = calloc(1, sizeof(*selected));

	if (!selected || idmap_put(&gathering->selected, process->pid, selected) < 0) {
		free(selected);
		return NULL;
	}
	selected->pid = process->pid;
	selected->id = process_id_of(model, process);
	selected->borrows = parent && parent != process && parent->memory == process->memory;
	selected->owner.older_until = process->since;
	return selected;
}

/* After anything that can change who a process is, and so whether and where it counts. */
static int meet(struct gathering *gathering, const struct process *process)
{
	if (!process)
		return 0;

	struct selected_process *selected = idmap_get(&gathering->selected, process->pid);

	if (!replay_selects(gathering->replay, process))
		return selected ? drop(gathering, selected, process, MAPPINGS_GONE) : 0;
	if (!selected)
		selected = select_process(gathering, process);
	if (!selected)
		return -ENOMEM;

	uint32_t entity = entity_of(gathering->entities, &selected->id, process->comm);
	if (entity != selected->counted.entity && recount(gathering, selected, NULL) < 0)
		return -ENOMEM;
	selected->counted.entity = selected->owner.entity = entity;
	selected->owner.is_pictured = entity_is_process(gathering->entities, entity);
	return recount(gathering, selected, process);
}

static int take_state(struct gathering *gathering, bool is_first)
{
	const struct process *process;

	if (drop_all(gathering, true, MAPPINGS_GONE) < 0)
		return -ENOMEM;
	IDMAP_FOREACH(&replay_model(gathering->replay)->processes, process) {
		bool is_new = !idmap_get(&gathering->selected, process->pid);

		if (meet(gathering, process) < 0)
			return -ENOMEM;
		struct selected_process *selected = idmap_get(&gathering->selected, process->pid);
		if (!selected || !is_new)
			continue;
		SPACE_FOREACH(&process->memory->space, mapping)
			if (is_first || mapping->synthesized)
				selected->owner.older_until =
					MAX(selected->owner.older_until, mapping->born);
	}
	return 0;
}

static int take_change(struct gathering *gathering, struct selected_process *selected,
		       const struct event *event)
{
	const struct model *model = replay_model(gathering->replay);
	const struct process *process = model_process(model, event->pid);

	if (selected->borrows) {
		const struct process *lender = model_process(model, process->ppid);

		if (!lender || lender->memory != process->memory)
			selected->borrows = false;
		else if ((selected = idmap_get(&gathering->selected, lender->pid)))
			process = lender;
		else
			return 0;
	}
	if (selected->being_found)
		selected->owner.older_until = event->time;
	if ((event->type != EVENT_USAGE &&
	     mapping_history_take(&gathering->history, &selected->owner, process, event) < 0) ||
	    replay_apply(gathering->replay) < 0)
		return -ENOMEM;
	return recount(gathering, selected, process);
}

static int take_identity(struct gathering *gathering, struct selected_process *selected,
			 const struct event *event)
{
	const struct model *model = replay_model(gathering->replay);

	if (selected && event->type == EVENT_EXEC) {
		if (!selected->borrows &&
		    mapping_history_end(&gathering->history, &selected->owner,
					model_process(model, event->pid), MAPPINGS_GONE) < 0)
			return -ENOMEM;
		selected->borrows = selected->being_found = false;
	}
	if (replay_apply(gathering->replay) < 0)
		return -ENOMEM;

	const struct process *process = model_process(model, event->pid);
	if (meet(gathering, process) < 0)
		return -ENOMEM;
	/* A filter may take a found process only once it has a name or a cgroup. */
	if (!selected && event->synthesized &&
	    (selected = idmap_get(&gathering->selected, event->pid)))
		selected->being_found = process->synthesized && !process->memory->checked_at;
	return 0;
}

static int take_event(struct gathering *gathering, const struct event *event)
{
	const struct model *model = replay_model(gathering->replay);
	struct selected_process *selected = idmap_get(&gathering->selected, event->pid);

	if (event->type == EVENT_SAMPLE) {
		if (!selected)
			return 0;
		return downsampler_take(
			gathering->downsampler, selected->owner.entity, gathering->replay, event,
			report_tag(selected->owner.entity, slice_now(gathering), 0));
	}
	if (downsampler_take(gathering->downsampler, 0, gathering->replay, event, 0) < 0)
		return -ENOMEM;

	const struct process *ending = selected ? model_ending_process(model, event) : NULL;
	if (ending && drop(gathering, take_ptr(&selected), ending, MAPPINGS_EXITED) < 0)
		return -ENOMEM;

	switch (event->type) {
	case EVENT_FORK:
	case EVENT_EXEC:
	case EVENT_COMM:
	case EVENT_CGROUP:
		return take_identity(gathering, selected, event);
	case EVENT_MAP:
	case EVENT_UNMAP:
	case EVENT_MOVE:
	case EVENT_USAGE:
		return selected ? take_change(gathering, selected, event) : 0;
	case EVENT_SNAPSHOT:
		if (selected)
			selected->being_found = false;
		return 0;
	case EVENT_RECORDING:
		return model_is_new_boot(model, event) ? drop_all(gathering, false, MAPPINGS_EXITED)
						       : 0;
	default:
		return 0;
	}
}

static int take_lifetime(void *context, const struct lifetime *lifetime)
{
	struct gathering *gathering = context;
	struct report *report = gathering->report;
	uint64_t replaced = replaced_at(&gathering->entities->prescan->replaced, lifetime);

	/* Those that are over must leave room for those that still run, which come last. */
	if (!replaced || report->stale.n >= (lifetime->until ? STALE_MAX / 2 : STALE_MAX))
		return 0;

	char hex[BUILD_ID_HEX_SIZE];
	struct slice unit = cgroup_unit(lifetime->cgroup);
	struct report_stale stale = {
		.entity = entity_of(gathering->entities, &lifetime->process, lifetime->comm),
		.path = report_keep(report, "%s", lifetime->file->path->bytes),
		.user = report_keep(report, "%s (%u)", lifetime->comm ? lifetime->comm->bytes : "?",
				    lifetime->pid),
		.since = lifetime->since,
		.until = lifetime->until,
		.replaced_at = replaced,
	};
	if (object_build_id_hex(lifetime->file->object, hex))
		stale.build_id = report_keep(report, "%s", hex);
	if (unit.size)
		stale.unit = report_keep(report, "%.*s", (int)unit.size, unit.bytes);
	return array_push(&report->stale, stale);
}

static bool has_replaced_file(const struct model *model)
{
	const struct process *process;

	IDMAP_FOREACH(&model->processes, process)
		SPACE_FOREACH(&process->memory->space, mapping)
			if (mapping->file && mapping->file->object &&
			    mapping->file->object->replaced_at)
				return true;
	return false;
}

/* Most logs have nothing stale, and are spared the work. */
static int track_lifetimes(struct gathering *gathering, enum replay_step step,
			   const struct event *event)
{
	if (!gathering->lifetimes && step == REPLAY_STATE &&
	    (gathering->entities->prescan->replaced.times.n > 0 ||
	     has_replaced_file(replay_model(gathering->replay)))) {
		gathering->lifetimes = lifetimes_new(take_lifetime, gathering);
		if (!gathering->lifetimes)
			return -ENOMEM;
	}
	return gathering->lifetimes
		       ? lifetimes_take(gathering->lifetimes, gathering->replay, step, event)
		       : 0;
}

static int compare_stale(const void *a, const void *b)
{
	const struct report_stale *x = a, *y = b;

	/* Less one, so that 0, for one that still runs, is the latest of all. */
	if (x->until != y->until)
		return x->until - 1 > y->until - 1 ? -1 : 1;
	int order = strcmp(x->path, y->path);
	return order ? order : strcmp(x->user, y->user);
}

static int note_downsampling(struct report *report, const struct downsampler *downsampler,
			     const char *what)
{
	if (downsampler_factor(downsampler) == 1)
		return 0;
	return array_push(
		&report->notes,
		report_keep(report,
			    "Aggregated: of the busiest processes' %s, one in up to %" PRIu64
			    " was drawn at random and scaled up. mmapctl top counts all.",
			    what, downsampler_factor(downsampler)));
}

static int finish(struct gathering *gathering, struct symbolizer *symbolizer)
{
	struct report *report = gathering->report;

	if (gathering->lifetimes &&
	    (lifetimes_flush(gathering->lifetimes) < 0 ||
	     lifetimes_visit_open(gathering->lifetimes, take_lifetime, gathering) < 0))
		return -ENOMEM;
	if (series_finish(&gathering->series) < 0 ||
	    downsampler_finish(gathering->downsampler, symbolizer, &report->cpu) < 0 ||
	    note_downsampling(report, gathering->downsampler, "CPU samples") < 0 ||
	    mapping_history_finish(&gathering->history, symbolizer) < 0)
		return -ENOMEM;
	if (report->stale.n > 1)
		qsort(report->stale.items, report->stale.n, sizeof(*report->stale.items),
		      compare_stale);
	if (!gathering->history.sites.overflowed)
		return 0;
	return array_push(&report->notes,
			  "Aggregated: mappings came from so many stacks that the later ones are "
			  "shown by name only. mmapctl growth has them all.");
}

int gather_window(struct report *report, const struct gather_source *source, struct replay *replay,
		  struct mmapd_error *err)
{
	_cleanup_(gathering_done) struct gathering gathering = {
		.report = report,
		.entities = source->entities,
		.replay = replay,
		.series.report = report,
		.history = mapping_history_for(report, replay),
		.downsampler = downsampler_new(source->entities->prescan),
	};
	const struct event *event = NULL;
	int step = REPLAY_STATE;

	if (!gathering.downsampler)
		return error_no_memory(err);
	replay_set_progress(replay, progress_show, "Reading");
	for (bool is_first = true; step != REPLAY_END; is_first = false) {
		step = replay_next(replay, &event, err);
		if (step < 0)
			return step;

		int r = track_lifetimes(&gathering, step, event);
		if (r == 0 && step == REPLAY_EVENT)
			r = take_event(&gathering, event);
		else if (r == 0 && step == REPLAY_STATE)
			r = take_state(&gathering, is_first);
		else if (r == 0)
			r = drop_all(&gathering, false, MAPPINGS_LASTING);
		if (r < 0)
			return error_no_memory(err);
	}
	int r = replay_look_ahead(replay, err);
	if (r < 0)
		return r;
	return finish(&gathering, source->symbolizer) < 0 ? error_no_memory(err) : 0;
}

static int take_baseline_event(struct downsampler *downsampler, const struct entities *own,
			       const struct entities *shown, const struct replay *replay,
			       const struct event *event)
{
	const struct model *model = replay_model(replay);

	if (event->type != EVENT_SAMPLE)
		return downsampler_take(downsampler, 0, replay, event, 0);
	const struct process *process = model_process(model, event->pid);
	if (!replay_selects(replay, process))
		return 0;

	struct process_id id = process_id_of(model, process);
	return downsampler_take(downsampler, entity_of(own, &id, process->comm), replay, event,
				report_tag(entity_like(shown, &id, process->comm), 0, 0));
}

int gather_baseline(struct report *report, const struct gather_source *source,
		    const struct selection *selection, struct mmapd_error *err)
{
	_cleanup_(prescan_done) struct prescan prescan = { 0 };
	_cleanup_(replay_freep) struct replay *replay = NULL;
	int r = prescan_run(&prescan, source->dir, selection, err);
	if (r == 0)
		r = replay_open(source->dir, selection, &replay, err);
	if (r < 0)
		return r;

	_cleanup_(entities_done) struct entities own = { 0 };
	_cleanup_(downsampler_freep) struct downsampler *downsampler = downsampler_new(&prescan);
	const struct event *event;
	if (!downsampler || entities_index(&own, &prescan) < 0)
		return error_no_memory(err);
	replay_skip_mappings(replay);
	while ((r = replay_next(replay, &event, err)) > 0)
		if (r == REPLAY_EVENT &&
		    take_baseline_event(downsampler, &own, source->entities, replay, event) < 0)
			return error_no_memory(err);

	const struct coverage *coverage = replay_coverage(replay);
	if (r == 0)
		r = replay_look_ahead(replay, err);
	if (r == 0)
		r = coverage_require(coverage, RECORDED_SAMPLES, err);
	if (r < 0)
		return r;

	report->baseline.since = coverage->since;
	report->baseline.until = coverage->until;
	if (downsampler_finish(downsampler, source->symbolizer, &report->baseline) < 0 ||
	    note_downsampling(report, downsampler, "samples in the baseline") < 0 ||
	    (!say_coverage(coverage, BASIS_SAMPLES) &&
	     array_push(&report->notes, REPORT_BASELINE_GAP_NOTE) < 0))
		return error_no_memory(err);
	return 0;
}
