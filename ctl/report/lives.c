#include "report/lives.h"

#define CELLS_MAX 100000

struct lives lives_for(struct report *report, const struct replay *replay)
{
	return (struct lives){ report, replay, .cells.n_slices = report->n_slices,
			       .boxes.report = report };
}

void lives_done(struct lives *lives)
{
	origins_done(&lives->origins);
	cells_done(&lives->cells);
	boxes_done(&lives->boxes);
}

static uint64_t birth_of(const struct lives *lives, const struct process *process,
			 const struct mapping *mapping)
{
	return replay_wall_time(lives->replay, MAX(mapping->born, process->since));
}

static int enter_bytes(struct lives *lives, const struct lives_owner *owner,
		       const struct process *process, const struct mapping *part, uint32_t end)
{
	uint32_t first = report_slice(lives->report, birth_of(lives, process, part));
	struct cell cell = { .count = 1, .weight = part->end - part->start };

	if (first >= end)
		return 0;
	if (part->born <= owner->older_until)
		first |= REPORT_OLDER;
	cell.tag = report_tag(owner->subject, first, end);
	if (origins_find(&lives->origins, process, part, &cell.id) < 0 ||
	    cells_add(&lives->cells, cell) < 0)
		return -ENOMEM;
	return cells_limit(&lives->cells, CELLS_MAX, 1);
}

static int enter_boxes(struct lives *lives, const struct lives_owner *owner,
		       const struct process *process, const struct mapping *part, uint64_t until)
{
	for (uint64_t at = part->start; owner->is_pictured && at < part->end;) {
		const struct mapping *redrawn = space_next(&owner->redrawn, at);
		struct report_box box = {
			.subject = owner->subject,
			.start = at,
			.end = part->end,
			.since = birth_of(lives, process, part),
			.until = until,
			.perms = part->perms,
			.kind = mapping_kind(part),
			.found = part->synthesized || part->born < process->since,
		};

		if (redrawn && redrawn->start <= at) {
			box.end = MIN(box.end, redrawn->end);
			box.since = MAX(box.since, replay_wall_time(lives->replay, redrawn->born));
			box.found = true;
		} else if (redrawn) {
			box.end = MIN(box.end, redrawn->start);
		}
		at = box.end;
		if ((boxes_has_chance(&lives->boxes, &box) &&
		     origins_find(&lives->origins, process, part, &box.origin) < 0) ||
		    boxes_add(&lives->boxes, &box) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Ends the boxes in a range and, unless the pages @stay mapped somewhere, their bytes. */
static int end_range(struct lives *lives, struct lives_owner *owner, const struct process *process,
		     uint64_t start, uint64_t end, bool stay)
{
	uint64_t now = replay_now(lives->replay);
	bool was_mapped = false;

	SPACE_FOREACH_IN(&process->memory->space, start, end, mapping) {
		struct mapping part = mapping_clip(mapping, start, end);

		was_mapped = true;
		if (enter_boxes(lives, owner, process, &part, now) < 0 ||
		    (!stay && enter_bytes(lives, owner, process, &part,
					  report_slice(lives->report, now)) < 0))
			return -ENOMEM;
		if (part.end == end)
			break;
	}
	return was_mapped ? space_unmap(&owner->redrawn, start, end) : 0;
}

static int redraw(struct lives_owner *owner, uint64_t start, uint64_t end, uint64_t time)
{
	struct mapping mark = { .start = start, .end = end, .born = time };

	return owner->is_pictured ? space_map(&owner->redrawn, &mark, false) : 0;
}

static int take_move(struct lives *lives, struct lives_owner *owner, const struct process *process,
		     const struct event *event)
{
	const struct event_move *move = &event->move;
	uint64_t shift = move->to - move->start;

	SPACE_FOREACH_IN(&process->memory->space, move->start, move->end, mapping) {
		struct mapping part = mapping_clip(mapping, move->start, move->end);

		if ((!move->keeps_source &&
		     end_range(lives, owner, process, part.start, part.end, true) < 0) ||
		    end_range(lives, owner, process, part.start + shift, part.end + shift, false) <
			    0 ||
		    redraw(owner, part.start + shift, part.end + shift, event->time) < 0)
			return -ENOMEM;
	}
	return 0;
}

int lives_take(struct lives *lives, struct lives_owner *owner, const struct process *process,
	       const struct event *event)
{
	if (event->type == EVENT_MOVE)
		return take_move(lives, owner, process, event);
	if (event->type == EVENT_UNMAP)
		return end_range(lives, owner, process, event->unmap.start, event->unmap.end,
				 false);

	bool protects = event->map.call == CALL_MPROTECT;
	int r = end_range(lives, owner, process, event->map.start, event->map.end, protects);
	return r == 0 && protects ? redraw(owner, event->map.start, event->map.end, event->time)
				  : r;
}

int lives_end(struct lives *lives, struct lives_owner *owner, const struct process *process,
	      enum lives_end how)
{
	const struct report *report = lives->report;
	uint64_t now = replay_now(lives->replay);
	bool counts = how == LIVES_LASTING || (how == LIVES_EXITED && owner->is_pictured);
	uint32_t end = counts ? report->n_slices : report_slice(report, now);

	/* Most of a busy host's processes begin and end within one slice. */
	if (!owner->is_pictured &&
	    report_slice(report, replay_wall_time(lives->replay, process->since)) >= end)
		return 0;
	SPACE_FOREACH(&process->memory->space, mapping)
		if (enter_boxes(lives, owner, process, mapping, how == LIVES_LASTING ? 0 : now) <
			    0 ||
		    enter_bytes(lives, owner, process, mapping, end) < 0)
			return -ENOMEM;
	space_done(&owner->redrawn);
	return 0;
}

int lives_finish(struct lives *lives, struct symbolizer *symbolizer)
{
	struct profile *mapped = &lives->report->mapped;
	const struct cell *cell;

	if (boxes_finish(&lives->boxes) < 0 ||
	    origins_name(&lives->origins, symbolizer, mapped) < 0)
		return -ENOMEM;
	lives->report->mapped_shift = lives->cells.shift;
	HASHSET_FOREACH(&lives->cells.set, cell) {
		const struct profile_stack *origin = mapped->stacks.items[cell->id];

		if (profile_add_stack(mapped, (struct profile_owner){ .tag = cell->tag },
				      origin->functions, origin->depth, cell->count,
				      cell->weight) < 0)
			return -ENOMEM;
	}
	return 0;
}
