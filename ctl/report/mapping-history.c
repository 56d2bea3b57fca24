#include "report/mapping-history.h"

#define NEEDED_FILES_MAX 500
#define THREADS_MAX 20000

/* Boxes of one process that end together. */
struct box_ending {
	struct mapping_history *history;
	struct space_history *owner;
	const struct process *process;
	struct report_box like;
};

void space_history_done(struct space_history *owner)
{
	space_done(&owner->redrawn);
	idmap_done(&owner->files);
}

/* The first box of each file, and the first of its code, however small or brief they are. */
static bool is_needed(struct space_history *owner, const struct mapping *part)
{
	if (!part->file || owner->files.n >= NEEDED_FILES_MAX)
		return false;

	uint64_t key = (uintptr_t)part->file->path + !!(part->perms & PERM_EXEC);
	return !idmap_get(&owner->files, key) && idmap_put_number(&owner->files, key, 1) == 0;
}

static struct report_box box_of(const struct box_ending *ending, const struct mapping *part)
{
	const struct process *process = ending->process;
	struct report_box box = ending->like;

	box.entity = ending->owner->entity;
	box.since = replay_wall_time(ending->history->replay, MAX(part->born, process->since));
	box.birth = part->born < process->since ? BOX_INHERITED
		    : part->synthesized		? BOX_FOUND
						: BOX_MAPPED;
	box.mapped_by = box.birth == BOX_MAPPED ? part->tid : 0;
	box.call = part->call;
	box.perms = part->perms;
	box.kind = mapping_kind(part);
	box.uncertain = part->uncertain || process->memory->uncertain;
	box.is_needed = is_needed(ending->owner, part);
	return box;
}

static int enter_boxes(const struct box_ending *ending, const struct mapping *part)
{
	struct mapping_history *history = ending->history;
	const struct site_key site = { part->stack, part->file, part->end - part->start };
	const struct report_box whole = box_of(ending, part);

	for (uint64_t at = part->start; at < part->end;) {
		const struct mapping *redrawn = space_next(&ending->owner->redrawn, at);
		struct report_box box = whole;

		box.start = at;
		box.end = part->end;
		if (redrawn && redrawn->start <= at) {
			box.end = MIN(box.end, redrawn->end);
			box.since =
				MAX(box.since, replay_wall_time(history->replay, redrawn->born));
			box.birth = BOX_CHANGED;
		} else if (redrawn) {
			box.end = MIN(box.end, redrawn->start);
		}
		at = box.end;
		if ((boxes_has_chance(&history->boxes, &box) &&
		     map_sites_find(history->sites, ending->process, &site, &box.site) < 0) ||
		    boxes_add(&history->boxes, &box) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int end_range(struct box_ending *ending, uint64_t start, uint64_t end, enum box_end how)
{
	bool was_mapped = false;

	ending->like.ending = how;
	SPACE_FOREACH_IN(&ending->process->memory->space, start, end, mapping) {
		struct mapping part = mapping_clip(mapping, start, end);

		was_mapped = true;
		if (enter_boxes(ending, &part) < 0)
			return -ENOMEM;
		if (part.end == end)
			break;
	}
	return was_mapped ? space_unmap(&ending->owner->redrawn, start, end) : 0;
}

static int redraw(struct space_history *owner, uint64_t start, uint64_t end, uint64_t time)
{
	struct mapping mark = { .start = start, .end = end, .born = time };

	return space_map(&owner->redrawn, &mark, false);
}

static int take_move(struct box_ending *ending, const struct event *event)
{
	const struct event_move *move = &event->move;
	uint64_t shift = move->to - move->start;

	SPACE_FOREACH_IN(&ending->process->memory->space, move->start, move->end, mapping) {
		struct mapping part = mapping_clip(mapping, move->start, move->end);

		if ((!move->keeps_source &&
		     end_range(ending, part.start, part.end, BOX_MOVED) < 0) ||
		    end_range(ending, part.start + shift, part.end + shift, BOX_REPLACED) < 0 ||
		    redraw(ending->owner, part.start + shift, part.end + shift, event->time) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int take_map(struct box_ending *ending, const struct event *event)
{
	const struct event_map *map = &event->map;
	bool protects = map->call == CALL_MPROTECT;
	enum box_end how = event->synthesized ? BOX_VANISHED
			   : protects	      ? BOX_PROTECTED
					      : BOX_REPLACED;

	return end_range(ending, map->start, map->end, how)
		       ?: protects ? redraw(ending->owner, map->start, map->end, event->time)
				   : 0;
}

static void remember_thread(struct report *report, uint32_t entity, const struct thread *thread)
{
	if (thread && thread->comm && report->threads.n < THREADS_MAX)
		REPORT_ADD(
			report, threads,
			(struct report_thread){ entity, thread->tid,
						report_keep(report, "%s", thread->comm->bytes) });
}

int mapping_history_take(struct mapping_history *history, struct space_history *owner,
			 const struct process *process, const struct event *event)
{
	struct box_ending ending = { history, owner, process };

	ending.like.until = replay_now(history->replay);
	ending.like.ended_by = event->synthesized ? 0 : event->tid;
	switch (event->type) {
	case EVENT_MAP:
		return take_map(&ending, event);
	case EVENT_UNMAP:
		if (event->unmap.since)
			ending.like.last_seen =
				replay_wall_time(history->replay, event->unmap.since);
		return end_range(&ending, event->unmap.start, event->unmap.end,
				 event->synthesized ? BOX_VANISHED : BOX_UNMAPPED);
	case EVENT_MOVE:
		return take_move(&ending, event);
	case EVENT_EXEC:
		return mapping_history_end(history, owner, process, BOX_EXECED);
	case EVENT_EXIT:
		remember_thread(history->boxes.report, owner->entity,
				idmap_get(&process->threads, event->tid));
		return 0;
	default:
		return 0;
	}
}

int mapping_history_end(struct mapping_history *history, struct space_history *owner,
			const struct process *process, enum box_end ending)
{
	struct box_ending all = { history, owner, process };
	const struct thread *thread;

	IDMAP_FOREACH(&process->threads, thread)
		remember_thread(history->boxes.report, owner->entity, thread);
	all.like.until = ending == BOX_LASTS ? 0 : replay_now(history->replay);
	return end_range(&all, 0, UINT64_MAX, ending);
}
