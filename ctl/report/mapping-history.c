#include "report/mapping-history.h"

#define SUMS_MAX 100000

struct mapping_history mapping_history_for(struct report *report, const struct replay *replay)
{
	return (struct mapping_history){ report, replay, .sums.n_slices = report->n_slices,
					 .boxes.report = report };
}

void mapping_history_done(struct mapping_history *history)
{
	map_sites_done(&history->sites);
	time_sums_done(&history->sums);
	boxes_done(&history->boxes);
}

static uint64_t birth_of(const struct mapping_history *history, const struct process *process,
			 const struct mapping *mapping)
{
	return replay_wall_time(history->replay, MAX(mapping->born, process->since));
}

static int enter_bytes(struct mapping_history *history, const struct space_history *owner,
		       const struct process *process, const struct mapping *part, uint32_t end)
{
	uint32_t first = report_slice(history->report, birth_of(history, process, part));
	struct time_sum entry = { .count = 1, .weight = part->end - part->start };

	if (first >= end)
		return 0;
	if (part->born <= owner->older_until)
		first |= REPORT_OLDER;
	entry.tag = report_tag(owner->entity, first, end);
	if (map_sites_find(&history->sites, process, part, &entry.id) < 0 ||
	    time_sums_add(&history->sums, entry) < 0)
		return -ENOMEM;
	return time_sums_limit(&history->sums, SUMS_MAX, 1);
}

static int enter_boxes(struct mapping_history *history, const struct space_history *owner,
		       const struct process *process, const struct mapping *part, uint64_t until)
{
	for (uint64_t at = part->start; owner->is_pictured && at < part->end;) {
		const struct mapping *redrawn = space_next(&owner->redrawn, at);
		struct report_box box = {
			.entity = owner->entity,
			.start = at,
			.end = part->end,
			.since = birth_of(history, process, part),
			.until = until,
			.perms = part->perms,
			.kind = mapping_kind(part),
			.found = part->synthesized || part->born < process->since,
		};

		if (redrawn && redrawn->start <= at) {
			box.end = MIN(box.end, redrawn->end);
			box.since =
				MAX(box.since, replay_wall_time(history->replay, redrawn->born));
			box.found = true;
		} else if (redrawn) {
			box.end = MIN(box.end, redrawn->start);
		}
		at = box.end;
		if ((boxes_has_chance(&history->boxes, &box) &&
		     map_sites_find(&history->sites, process, part, &box.site) < 0) ||
		    boxes_add(&history->boxes, &box) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Ends the boxes in a range and, unless the pages @stay mapped somewhere, their bytes. */
static int end_range(struct mapping_history *history, struct space_history *owner,
		     const struct process *process, uint64_t start, uint64_t end, bool stay)
{
	uint64_t now = replay_now(history->replay);
	bool was_mapped = false;

	SPACE_FOREACH_IN(&process->memory->space, start, end, mapping) {
		struct mapping part = mapping_clip(mapping, start, end);

		was_mapped = true;
		if (enter_boxes(history, owner, process, &part, now) < 0 ||
		    (!stay && enter_bytes(history, owner, process, &part,
					  report_slice(history->report, now)) < 0))
			return -ENOMEM;
		if (part.end == end)
			break;
	}
	return was_mapped ? space_unmap(&owner->redrawn, start, end) : 0;
}

static int redraw(struct space_history *owner, uint64_t start, uint64_t end, uint64_t time)
{
	struct mapping mark = { .start = start, .end = end, .born = time };

	return owner->is_pictured ? space_map(&owner->redrawn, &mark, false) : 0;
}

static int take_move(struct mapping_history *history, struct space_history *owner,
		     const struct process *process, const struct event *event)
{
	const struct event_move *move = &event->move;
	uint64_t shift = move->to - move->start;

	SPACE_FOREACH_IN(&process->memory->space, move->start, move->end, mapping) {
		struct mapping part = mapping_clip(mapping, move->start, move->end);

		if ((!move->keeps_source &&
		     end_range(history, owner, process, part.start, part.end, true) < 0) ||
		    end_range(history, owner, process, part.start + shift, part.end + shift,
			      false) < 0 ||
		    redraw(owner, part.start + shift, part.end + shift, event->time) < 0)
			return -ENOMEM;
	}
	return 0;
}

int mapping_history_take(struct mapping_history *history, struct space_history *owner,
			 const struct process *process, const struct event *event)
{
	if (event->type == EVENT_MOVE)
		return take_move(history, owner, process, event);
	if (event->type == EVENT_UNMAP)
		return end_range(history, owner, process, event->unmap.start, event->unmap.end,
				 false);

	bool protects = event->map.call == CALL_MPROTECT;
	int r = end_range(history, owner, process, event->map.start, event->map.end, protects);
	return r == 0 && protects ? redraw(owner, event->map.start, event->map.end, event->time)
				  : r;
}

int mapping_history_end(struct mapping_history *history, struct space_history *owner,
			const struct process *process, enum mappings_end how)
{
	const struct report *report = history->report;
	uint64_t now = replay_now(history->replay);
	bool counts = how == MAPPINGS_LASTING || (how == MAPPINGS_EXITED && owner->is_pictured);
	uint32_t end = counts ? report->n_slices : report_slice(report, now);

	/* Most of a busy host's processes begin and end within one slice. */
	if (!owner->is_pictured &&
	    report_slice(report, replay_wall_time(history->replay, process->since)) >= end)
		return 0;
	SPACE_FOREACH(&process->memory->space, mapping)
		if (enter_boxes(history, owner, process, mapping,
				how == MAPPINGS_LASTING ? 0 : now) < 0 ||
		    enter_bytes(history, owner, process, mapping, end) < 0)
			return -ENOMEM;
	space_done(&owner->redrawn);
	return 0;
}

int mapping_history_finish(struct mapping_history *history, struct symbolizer *symbolizer)
{
	struct profile *mapped = &history->report->mapped;
	const struct time_sum *entry;

	if (boxes_finish(&history->boxes) < 0 ||
	    map_sites_name(&history->sites, symbolizer, mapped) < 0)
		return -ENOMEM;
	history->report->mapped_shift = history->sums.shift;
	HASHSET_FOREACH(&history->sums.set, entry) {
		const struct profile_stack *site = mapped->stacks.items[entry->id];

		if (profile_add_stack(mapped, (struct profile_owner){ .tag = entry->tag },
				      site->functions, site->depth, entry->count,
				      entry->weight) < 0)
			return -ENOMEM;
	}
	return 0;
}
