#include "answers/baseline.h"

static void forget_pages(struct baseline *baseline)
{
	space_done(&baseline->space);
	space_done(&baseline->carried);
	space_done(&baseline->opened);
}

static void take_pages(struct baseline *baseline, const struct process *process)
{
	forget_pages(baseline);
	baseline->space = space_copy(&process->memory->space);
	baseline->carried = space_copy(&baseline->space);
}

static void baseline_free(struct baseline *baseline)
{
	if (!baseline)
		return;
	forget_pages(baseline);
	space_done(&baseline->missed);
	free(baseline);
}

void baselines_done(struct baselines *baselines)
{
	struct baseline *baseline;

	IDMAP_FOREACH(&baselines->by_pid, baseline)
		baseline_free(baseline);
	idmap_done(&baselines->by_pid);
}

static uint64_t newest_birth(const struct space *space)
{
	uint64_t newest = 0;

	SPACE_FOREACH(space, mapping)
		newest = MAX(newest, mapping->born);
	return newest;
}

static int start_from(struct baselines *baselines, const struct process *process,
		      struct baseline like)
{
	struct baseline *baseline = malloc(sizeof(*baseline));

	baseline_free(idmap_remove(&baselines->by_pid, process->pid));
	if (!baseline || idmap_put(&baselines->by_pid, process->pid, baseline) < 0) {
		free(baseline);
		return -ENOMEM;
	}
	*baseline = like;
	baseline->process_start = process->start;
	take_pages(baseline, process);
	return 0;
}

int baselines_take_state(struct baselines *baselines, const struct replay *replay)
{
	const struct process *process;

	IDMAP_FOREACH(&replay_model(replay)->processes, process) {
		const struct baseline *known = idmap_get(&baselines->by_pid, process->pid);

		if ((!known || known->process_start != process->start) &&
		    start_from(baselines, process,
			       (struct baseline){ .newest = newest_birth(&process->memory->space),
						  .since = saturating_sub(
							  replay_instant(replay)->monotonic, 1) }) <
			    0)
			return -ENOMEM;
	}
	return 0;
}

static int note_opening(struct baseline *baseline, const struct space *space,
			const struct event *event)
{
	const struct mapping opening = mapping_of_event(event);
	int r = 0;

	SPACE_FOREACH_IN(space, opening.start, opening.end, old) {
		if (r < 0 || !mapping_is_reserved(old) || mapping_is_reserved(&opening))
			continue;
		struct mapping part = mapping_clip(&opening, old->start, old->end);

		part.joined = false;
		r = space_map(&baseline->opened, &part, false);
	}
	return r;
}

const struct mapping *baseline_last_opening(const struct baseline *baseline,
					    const struct mapping *mapping)
{
	const struct mapping *opening = space_find(&baseline->opened, mapping->start);

	return opening && opening->born >= mapping->born && !mapping_is_reserved(mapping) ? opening
											  : NULL;
}

const struct mapping *baseline_opening(const struct baseline *baseline,
				       const struct mapping *mapping)
{
	const struct mapping *before = mapping->born <= baseline->newest
					       ? space_find(&baseline->carried, mapping->start)
					       : NULL;

	/* A collector that closes pages for a moment has not grown. */
	return before && !mapping_is_reserved(before) ? NULL
						      : baseline_last_opening(baseline, mapping);
}

static int take_birth(struct baselines *baselines, struct replay *replay, const struct event *event)
{
	if (replay_apply(replay) < 0)
		return -ENOMEM;

	const struct process *process = model_process(replay_model(replay), event->pid);
	return process ? start_from(baselines, process,
				    (struct baseline){ .newest = event->time,
						       .is_being_found =
							       event->fork.kind == FORK_FOUND })
		       : 0;
}

int baselines_take_event(struct baselines *baselines, struct replay *replay,
			 const struct event *event)
{
	if (event->type == EVENT_FORK && event->fork.kind != FORK_THREAD)
		return take_birth(baselines, replay, event);

	const struct process *process = model_process(replay_model(replay), event->pid);
	struct baseline *baseline = process ? idmap_get(&baselines->by_pid, event->pid) : NULL;
	if (!baseline)
		return 0;

	switch (event->type) {
	case EVENT_MAP:
		return event->map.call == CALL_MPROTECT
			       ? note_opening(baseline, &process->memory->space, event)
			       : 0;
	case EVENT_MOVE:
		return space_carry_notes(&baseline->carried, &process->memory->space, &event->move)
			       ?: space_carry_notes(&baseline->opened, &process->memory->space,
						    &event->move);
	case EVENT_HEAP:
		return space_map(
			&baseline->missed,
			&(struct mapping){ event->heap.missed_since, event->heap.missed_until },
			false);
	case EVENT_SNAPSHOT:
		if (baseline->is_being_found) {
			take_pages(baseline, process);
			baseline->newest = newest_birth(&baseline->space);
		}
		break;
	case EVENT_EXEC:
		forget_pages(baseline);
		break;
	case EVENT_EXIT:
		if (model_ending_process(replay_model(replay), event))
			baseline_free(idmap_remove(&baselines->by_pid, event->pid));
		return 0;
	default:
		return 0;
	}
	baseline->is_being_found = false;
	return 0;
}
