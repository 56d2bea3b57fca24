#include "track/edits.h"

#include "track/certainty.h"

enum change {
	CHANGE_NONE,
	CHANGE_PERMISSIONS,
	CHANGE_PAGES,
	CHANGE_HOLE, /* New pages, where there were none. */
};

static int put_part(struct tracked_process *process, const struct mapping *line, struct file *file,
		    uint64_t start, uint64_t end, struct cause cause, bool is_guess)
{
	struct event event = process_event(process, EVENT_MAP, cause.tid);

	assert(line->start <= start && start < end && end <= line->end);
	event.map = (struct event_map){
		.start = start,
		.end = end,
		.offset = mapping_offset_at(line, start),
		.file = file,
		.perms = line->perms,
		.call = cause.call,
		.flags = (start > line->start ? MAP_JOINS_BELOW : 0) |
			 (end < line->end ? MAP_JOINS_ABOVE : 0) | (is_guess ? MAP_UNCERTAIN : 0),
	};
	if (end - start >= process->context->model->recording.map_stacks_size)
		event.map.stack = cause.stack;
	return emit(process->context, &event);
}

static bool is_guess(const struct tracked_process *process, uint64_t start, uint64_t end,
		     struct cause cause)
{
	return cause.tid &&
	       (process_is_polled(process) || mm_doubts_range(process->mm, start, end));
}

int edit_put(struct tracked_process *process, const struct mapping *line, uint64_t start,
	     uint64_t end, struct cause cause)
{
	return put_part(process, line, line->file, start, end, cause, false);
}

int edit_put_guess(struct tracked_process *process, const struct mapping *line, uint64_t start,
		   uint64_t end, struct cause cause)
{
	return put_part(process, line, line->file, start, end, cause,
			is_guess(process, start, end, cause));
}

/* How the space differs from @line at @at, and up to where. */
static inline enum change compare_at(const struct space *space, const struct mapping *line,
				     uint64_t at, uint64_t *ret_end)
{
	const struct mapping *old = space_next(space, at);

	if (!old || old->start > at) {
		*ret_end = old ? MIN(old->start, line->end) : line->end;
		return CHANGE_HOLE;
	}
	*ret_end = old->end < line->end ? space_line_end(space, old) : old->end;
	if (!mapping_same_pages(old, line, at))
		return CHANGE_PAGES;
	return old->perms == line->perms ? CHANGE_NONE : CHANGE_PERMISSIONS;
}

struct difference edit_compare(const struct space *space, const struct mapping *line,
			       uint64_t start, uint64_t end)
{
	struct difference difference = { 0 };

	for (uint64_t at = start, next; at < end; at = next) {
		enum change change = compare_at(space, line, at, &next);

		difference.in_pages |= change == CHANGE_PAGES;
		difference.in_permissions |= change == CHANGE_PERMISSIONS;
		if (change == CHANGE_HOLE) {
			difference.n_holes++;
			difference.hole_start = at;
			difference.hole_end = MIN(next, end);
		}
	}
	return difference;
}

/* New permissions leave the name alone, but bring the version that code needs. */
static struct file *file_after_protecting(const struct mapping *old, const struct mapping *line)
{
	if (file_is_named(old->file, "[heap]") && !line->file)
		return old->file;
	return old->file && old->file->id.version ? old->file : line->file;
}

static int put_change(struct tracked_process *process, const struct mapping *line, uint64_t start,
		      uint64_t end, enum change change, struct cause cause)
{
	const struct mapping *old =
		change == CHANGE_PERMISSIONS ? space_find(process_space(process), start) : NULL;
	_cleanup_(file_unrefp) struct file *file =
		file_ref(old ? file_after_protecting(old, line) : line->file);

	if (old)
		cause.call = CALL_MPROTECT;
	if (old && !mapping_is_reserved(old))
		cause.stack = NULL;
	return put_part(process, line, file, start, end, cause,
			is_guess(process, start, end, cause));
}

int edit_overlay(struct tracked_process *process, const struct mapping *line, uint64_t start,
		 uint64_t end, struct cause cause)
{
	enum change run = CHANGE_NONE;
	uint64_t run_start = start, next = start;
	int n_events = 0;

	for (uint64_t at = start;; at = MIN(next, end)) {
		enum change change = at < end ? compare_at(process_space(process), line, at, &next)
					      : CHANGE_NONE;

		if (change == CHANGE_HOLE)
			change = CHANGE_PAGES;
		if (change != run && run != CHANGE_NONE) {
			int r = put_change(process, line, run_start, at, run, cause);
			if (r < 0)
				return r;
			n_events++;
		}
		if (at >= end)
			return n_events;
		if (change != run)
			run_start = at;
		run = change;
	}
}

int edit_remove(struct tracked_process *process, uint64_t start, uint64_t end, struct cause cause)
{
	const struct space *space = process_space(process);
	struct event event = process_event(process, EVENT_UNMAP, cause.tid);

	int r = cause.tid ? certainty_clean(process, start, end) : 0;
	uint64_t bytes = space_measure(space, &start, &end);
	if (r < 0 || bytes == 0)
		return r;

	event.unmap = (struct event_unmap){ start, end, bytes, 0, cause.call };
	if (!cause.tid)
		event.unmap.since = MAX(process->mm->known_until, space_find(space, start)->born);
	return emit(process->context, &event);
}
