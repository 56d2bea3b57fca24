#include "report/gather.h"

#include <inttypes.h>
#include <string.h>

#include "cli/message.h"
#include "replay/cgroup.h"
#include "report/lives.h"
#include "report/samples.h"
#include "report/series.h"

#define STALE_MAX 100000

/* A selected process. */
struct watched {
	uint32_t pid;
	struct process_id id;
	struct lives_owner owner;
	struct report_point counted;
	bool borrows;	  /* Its address space is another's, as after vfork, and counts there. */
	bool being_found; /* Its first snapshot is still coming. */
};

struct gathering {
	struct report *report;
	const struct subjects *subjects;
	struct replay *replay;
	struct idmap watched; /* By pid. */
	struct series series;
	struct lives lives;
	struct samples *samples;
	struct lifetimes *lifetimes; /* NULL as long as no file is known to have been replaced. */
};

static void watched_free(struct watched *watched)
{
	space_done(&watched->owner.redrawn);
	free(watched);
}

static void gathering_done(struct gathering *gathering)
{
	struct watched *watched;

	IDMAP_FOREACH(&gathering->watched, watched)
		watched_free(watched);
	idmap_done(&gathering->watched);
	series_done(&gathering->series);
	lives_done(&gathering->lives);
	samples_free(gathering->samples);
	lifetimes_free(gathering->lifetimes);
}

static uint32_t slice_now(const struct gathering *gathering)
{
	return report_slice(gathering->report, replay_now(gathering->replay));
}

static int recount(struct gathering *gathering, struct watched *watched,
		   const struct process *process)
{
	watched->counted.slice = slice_now(gathering);
	return series_update(&gathering->series, &watched->counted,
			     watched->borrows ? NULL : process);
}

/* @process is NULL if the model has lost it, and its mappings with it. */
static int drop(struct gathering *gathering, struct watched *watched, const struct process *process,
		enum lives_end how)
{
	int r = process && !watched->borrows
			? lives_end(&gathering->lives, &watched->owner, process, how)
			: 0;

	if (r == 0 && how != LIVES_LASTING)
		r = recount(gathering, watched, NULL);
	watched_free(idmap_remove(&gathering->watched, watched->pid));
	return r;
}

/* With @only_lost, those that the model still has stay. */
static int drop_all(struct gathering *gathering, bool only_lost, enum lives_end how)
{
	const struct model *model = replay_model(gathering->replay);
	ARRAY(struct watched *) all = { 0 };
	struct watched *watched;
	int r = 0;

	IDMAP_FOREACH(&gathering->watched, watched)
		if (r == 0)
			r = array_push(&all, watched);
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

static struct watched *watch(struct gathering *gathering, const struct process *process)
{
	const struct model *model = replay_model(gathering->replay);
	const struct process *parent = model_process(model, process->ppid);
	struct watched *watched = calloc(1, sizeof(*watched));

	if (!watched || idmap_put(&gathering->watched, process->pid, watched) < 0) {
		free(watched);
		return NULL;
	}
	watched->pid = process->pid;
	watched->id = process_id_of(model, process);
	watched->borrows = parent && parent != process && parent->memory == process->memory;
	watched->owner.older_until = process->since;
	return watched;
}

/* After anything that can change who a process is, and so whether and where it counts. */
static int meet(struct gathering *gathering, const struct process *process)
{
	if (!process)
		return 0;

	struct watched *watched = idmap_get(&gathering->watched, process->pid);

	if (!replay_selects(gathering->replay, process))
		return watched ? drop(gathering, watched, process, LIVES_GONE) : 0;
	if (!watched)
		watched = watch(gathering, process);
	if (!watched)
		return -ENOMEM;

	uint32_t subject = subject_of(gathering->subjects, &watched->id, process->comm);
	if (subject != watched->counted.subject && recount(gathering, watched, NULL) < 0)
		return -ENOMEM;
	watched->counted.subject = watched->owner.subject = subject;
	watched->owner.is_pictured = subject_is_process(gathering->subjects, subject);
	return recount(gathering, watched, process);
}

static int take_state(struct gathering *gathering, bool is_first)
{
	const struct process *process;

	if (drop_all(gathering, true, LIVES_GONE) < 0)
		return -ENOMEM;
	IDMAP_FOREACH(&replay_model(gathering->replay)->processes, process) {
		bool is_new = !idmap_get(&gathering->watched, process->pid);

		if (meet(gathering, process) < 0)
			return -ENOMEM;
		struct watched *watched = idmap_get(&gathering->watched, process->pid);
		if (!watched || !is_new)
			continue;
		SPACE_FOREACH(&process->memory->space, mapping)
			if (is_first || mapping->synthesized)
				watched->owner.older_until =
					MAX(watched->owner.older_until, mapping->born);
	}
	return 0;
}

static int take_change(struct gathering *gathering, struct watched *watched,
		       const struct event *event)
{
	const struct model *model = replay_model(gathering->replay);
	const struct process *process = model_process(model, event->pid);

	if (watched->borrows) {
		const struct process *lender = model_process(model, process->ppid);

		if (!lender || lender->memory != process->memory)
			watched->borrows = false;
		else if ((watched = idmap_get(&gathering->watched, lender->pid)))
			process = lender;
		else
			return 0;
	}
	if (watched->being_found)
		watched->owner.older_until = event->time;
	if ((event->type != EVENT_USAGE &&
	     lives_take(&gathering->lives, &watched->owner, process, event) < 0) ||
	    replay_apply(gathering->replay) < 0)
		return -ENOMEM;
	return recount(gathering, watched, process);
}

static int take_identity(struct gathering *gathering, struct watched *watched,
			 const struct event *event)
{
	const struct model *model = replay_model(gathering->replay);

	if (watched && event->type == EVENT_EXEC) {
		if (!watched->borrows &&
		    lives_end(&gathering->lives, &watched->owner, model_process(model, event->pid),
			      LIVES_GONE) < 0)
			return -ENOMEM;
		watched->borrows = watched->being_found = false;
	}
	if (replay_apply(gathering->replay) < 0)
		return -ENOMEM;

	const struct process *process = model_process(model, event->pid);
	if (meet(gathering, process) < 0)
		return -ENOMEM;
	/* A filter may take a found process only once it has a name or a cgroup. */
	if (!watched && event->synthesized &&
	    (watched = idmap_get(&gathering->watched, event->pid)))
		watched->being_found = process->synthesized && !process->memory->checked_at;
	return 0;
}

static int take_event(struct gathering *gathering, const struct event *event)
{
	const struct model *model = replay_model(gathering->replay);
	struct watched *watched = idmap_get(&gathering->watched, event->pid);

	if (event->type == EVENT_SAMPLE) {
		if (!watched)
			return 0;
		return samples_take(gathering->samples, watched->owner.subject, gathering->replay,
				    event,
				    report_tag(watched->owner.subject, slice_now(gathering), 0));
	}
	if (samples_take(gathering->samples, 0, gathering->replay, event, 0) < 0)
		return -ENOMEM;

	const struct process *ending = watched ? model_ending_process(model, event) : NULL;
	if (ending && drop(gathering, take_ptr(&watched), ending, LIVES_EXITED) < 0)
		return -ENOMEM;

	switch (event->type) {
	case EVENT_FORK:
	case EVENT_EXEC:
	case EVENT_COMM:
	case EVENT_CGROUP:
		return take_identity(gathering, watched, event);
	case EVENT_MAP:
	case EVENT_UNMAP:
	case EVENT_MOVE:
	case EVENT_USAGE:
		return watched ? take_change(gathering, watched, event) : 0;
	case EVENT_SNAPSHOT:
		if (watched)
			watched->being_found = false;
		return 0;
	case EVENT_RECORDING:
		return model_is_new_boot(model, event) ? drop_all(gathering, false, LIVES_EXITED)
						       : 0;
	default:
		return 0;
	}
}

static int take_lifetime(void *context, const struct lifetime *lifetime)
{
	struct gathering *gathering = context;
	struct report *report = gathering->report;
	uint64_t replaced = replaced_at(&gathering->subjects->census->replaced, lifetime);

	/* Those that are over must leave room for those that still run, which come last. */
	if (!replaced || report->stale.n >= (lifetime->until ? STALE_MAX / 2 : STALE_MAX))
		return 0;

	char hex[BUILD_ID_HEX_SIZE];
	struct slice unit = cgroup_unit(lifetime->cgroup);
	struct report_stale stale = {
		.subject = subject_of(gathering->subjects, &lifetime->process, lifetime->comm),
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
	    (gathering->subjects->census->replaced.times.n > 0 ||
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

static int note_thinning(struct report *report, const struct samples *samples, const char *what)
{
	if (samples_thinning(samples) == 1)
		return 0;
	return array_push(
		&report->notes,
		report_keep(report,
			    "Aggregated: of the busiest processes' %s, one in up to %" PRIu64
			    " was drawn at random and scaled up. mmapctl top counts all.",
			    what, samples_thinning(samples)));
}

static int finish(struct gathering *gathering, struct symbolizer *symbolizer)
{
	struct report *report = gathering->report;

	if (gathering->lifetimes &&
	    (lifetimes_flush(gathering->lifetimes) < 0 ||
	     lifetimes_visit_open(gathering->lifetimes, take_lifetime, gathering) < 0))
		return -ENOMEM;
	if (series_finish(&gathering->series) < 0 ||
	    samples_finish(gathering->samples, symbolizer, &report->cpu) < 0 ||
	    note_thinning(report, gathering->samples, "CPU samples") < 0 ||
	    lives_finish(&gathering->lives, symbolizer) < 0)
		return -ENOMEM;
	if (report->stale.n > 1)
		qsort(report->stale.items, report->stale.n, sizeof(*report->stale.items),
		      compare_stale);
	if (!gathering->lives.origins.overflowed)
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
		.subjects = source->subjects,
		.replay = replay,
		.series.report = report,
		.lives = lives_for(report, replay),
		.samples = samples_new(source->subjects->census),
	};
	const struct event *event = NULL;
	int step = REPLAY_STATE;

	if (!gathering.samples)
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
			r = drop_all(&gathering, false, LIVES_LASTING);
		if (r < 0)
			return error_no_memory(err);
	}
	int r = replay_look_ahead(replay, err);
	if (r < 0)
		return r;
	return finish(&gathering, source->symbolizer) < 0 ? error_no_memory(err) : 0;
}

static int take_baseline_event(struct samples *samples, const struct subjects *own,
			       const struct subjects *shown, const struct replay *replay,
			       const struct event *event)
{
	const struct model *model = replay_model(replay);

	if (event->type != EVENT_SAMPLE)
		return samples_take(samples, 0, replay, event, 0);
	const struct process *process = model_process(model, event->pid);
	if (!replay_selects(replay, process))
		return 0;

	struct process_id id = process_id_of(model, process);
	return samples_take(samples, subject_of(own, &id, process->comm), replay, event,
			    report_tag(subject_like(shown, &id, process->comm), 0, 0));
}

int gather_baseline(struct report *report, const struct gather_source *source,
		    const struct selection *selection, struct mmapd_error *err)
{
	_cleanup_(census_done) struct census census = { 0 };
	_cleanup_(replay_freep) struct replay *replay = NULL;
	int r = census_take(&census, source->dir, selection, err);
	if (r == 0)
		r = replay_open(source->dir, selection, &replay, err);
	if (r < 0)
		return r;

	_cleanup_(subjects_done) struct subjects own = { 0 };
	_cleanup_(samples_freep) struct samples *samples = samples_new(&census);
	const struct event *event;
	if (!samples || subjects_index(&own, &census) < 0)
		return error_no_memory(err);
	replay_skip_mappings(replay);
	while ((r = replay_next(replay, &event, err)) > 0)
		if (r == REPLAY_EVENT &&
		    take_baseline_event(samples, &own, source->subjects, replay, event) < 0)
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
	if (samples_finish(samples, source->symbolizer, &report->baseline) < 0 ||
	    note_thinning(report, samples, "samples in the baseline") < 0 ||
	    (!say_coverage(coverage, BASIS_SAMPLES) &&
	     array_push(&report->notes, REPORT_BASELINE_GAP_NOTE) < 0))
		return error_no_memory(err);
	return 0;
}
