#include "replay/moment.h"

#include "base/format.h"
#include "replay/stamp.h"

void moment_done(struct moment *moment)
{
	replay_free(moment->replay);
	*moment = (struct moment){ 0 };
}

/* Leaves @process NULL if @filters take none at that instant. */
static int visit(struct moment *moment, const char *dir, struct selection filters,
		 const struct log_time *at, struct mmapd_error *err)
{
	const struct process *process;
	const struct event *event;

	filters.since = filters.until = at->wall;
	filters.exact_since = filters.exact_until = *at;
	replay_free(take_ptr(&moment->replay));
	int r = replay_open(dir, &filters, &moment->replay, err);
	if (r < 0)
		return r;
	do
		r = replay_next(moment->replay, &event, err);
	while (r > REPLAY_END);
	if (r >= 0)
		r = replay_look_for_gaps(moment->replay, err);
	if (r < 0)
		return r;

	const struct model *model = replay_model(moment->replay);
	IDMAP_FOREACH(&model->processes, process)
		if ((!moment->process || process->since > moment->process->since) &&
		    replay_selects(moment->replay, process))
			moment->process = process;
	if (!moment->process)
		return 0;

	moment->id = process_id_of(model, moment->process);
	moment->time = *replay_instant(moment->replay);
	moment->coverage = coverage_summary(replay_coverage(moment->replay));
	moment->coverage.unsettled = moment->process->memory->uncertain;
	moment->certain = coverage_is_certain(&moment->coverage, BASIS_MAPPINGS);
	return 0;
}

static int visit_last(struct moment *moment, const char *dir, const struct found_process *found,
		      struct mmapd_error *err)
{
	moment->id = found->id;
	struct selection alone = { .pid = moment->id.text,
				   .unrecorded_until = found->unrecorded_until };
	int r = visit(moment, dir, alone, &found->last, err);
	if (r == 0 && !moment->process)
		return error_set(err, ESRCH,
				 "process %u was gone before its mappings were recorded",
				 found->pid);
	return r;
}

/* Nothing was alive at @at: says what is nearest, or takes it if that is what was meant. */
static int visit_nearest(struct moment *moment, const char *dir, struct selection filters,
			 const struct log_time *at, struct mmapd_error *err)
{
	const char *doubt = coverage_doubt(replay_coverage(moment->replay));
	bool is_repeated = replay_coverage(moment->replay)->repeated_time;
	struct found_process found;

	filters.since = 0;
	filters.until = at->wall;
	filters.exact_until = *at;
	int r = process_find(dir, &filters, &found, err);
	if (r == 0 && !found.ended) /* It was named by a thread that is gone, or by an old name. */
		return visit_last(moment, dir, &found, err);
	if (r == 0) {
		moment->overshoot = saturating_sub(at->wall, found.last.wall);
		if (at->monotonic && moment->overshoot <= STAMP_DRIFT_MAX)
			return visit_last(moment, dir, &found, err);
		return error_set(err, ESRCH,
				 "process %u was last seen at %s, %s earlier%s; leave out --at for "
				 "its last moment",
				 found.pid, format_local_time(found.last.wall, 6).text,
				 format_span(moment->overshoot).text, doubt);
	}
	filters.until = 0;
	if (r == -ESRCH)
		r = process_find(dir, &filters, &found, err);
	if (r < 0)
		return r;
	/* The clock showed that time once more, in the life of this process. */
	if (is_repeated && at->wall >= found.first.wall && at->wall <= found.last.wall) {
		found.last = instant_by(&found.first, at->wall - clock_offset(&found.first));
		return visit_last(moment, dir, &found, err);
	}
	if (found.first.wall <= at->wall)
		return error_set(err, ESRCH, "process %u is not in the log at that time%s",
				 found.pid, doubt);
	return error_set(err, ESRCH, "process %u was not seen until %s, %s later%s", found.pid,
			 format_local_time(found.first.wall, 6).text,
			 format_span(found.first.wall - at->wall).text, doubt);
}

/* The stamp of a crash can lie behind the end of a log that ended with it. Keeps @err if not. */
static int visit_end_of_log(struct moment *moment, const char *dir, const struct selection *filters,
			    const struct log_time *at, struct mmapd_error *err)
{
	struct found_process found;

	int r = process_find(dir, filters, &found, NULL);
	if (r == -ENOMEM)
		return error_no_memory(err);
	if (r < 0 || !found.ended || at->wall - found.last.wall > STAMP_DRIFT_MAX)
		return -ERANGE;
	moment->overshoot = at->wall - found.last.wall;
	return visit_last(moment, dir, &found, err);
}

static int find_moment(struct moment *moment, const char *dir, const struct selection *selection,
		       const struct log_time *at, struct mmapd_error *err)
{
	struct found_process found;

	if (at->wall == 0) {
		int r = process_find(dir, selection, &found, err);

		return r < 0 ? r : visit_last(moment, dir, &found, err);
	}
	if (at->wall < selection->since || (selection->until && at->wall > selection->until))
		return error_set(err, EDOM, "the time asked about lies outside the window");
	int r = visit(moment, dir, *selection, at, err);
	if (r == -ERANGE && at->monotonic)
		return visit_end_of_log(moment, dir, selection, at, err);
	return r < 0 || moment->process ? r : visit_nearest(moment, dir, *selection, at, err);
}

int moment_open(struct moment *moment, const char *dir, const struct selection *selection,
		const struct log_time *at, struct mmapd_error *err)
{
	int r = find_moment(moment, dir, selection, at, err);
	if (r < 0)
		return r;

	/* No mappings at all would read as an answer. */
	const struct memory *memory = moment->process->memory;
	if (memory->space.n_mappings == 0 &&
	    (memory->uncertain || moment->coverage.mapping_gaps.count))
		return error_set(
			err, ENOMSG,
			"the mappings of process %u at %s are not known: a gap or damage hides them, "
			"or its first snapshot came later; "
			"see 'mmapctl events --pid %u --type gap,snapshot'",
			moment->process->pid, format_local_time(moment->time.wall, 6).text,
			moment->process->pid);
	return 0;
}
