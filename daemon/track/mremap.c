#include "track/mremap.h"

#include <sys/mman.h>

#include "track/certainty.h"
#include "track/edits.h"
#include "track/spans.h"

struct remap {
	struct tracked_process *process;
	const struct raw_change *change;
	struct cause cause;
	uint64_t from, old_size, new_size, kept_size, flags;
	uint64_t to; /* Where the pages are if they have moved; 0 if they have not. */
	bool has_moved;
};

static bool holds_any(const struct tracked_process *process, uint64_t start, uint64_t end)
{
	const struct mapping *mapping = space_next(process_space(process), start);

	return start < end && mapping && mapping->start < end;
}

static uint64_t find_destination(const struct remap *remap)
{
	uint64_t window = remap->change->arguments[MREMAP_WINDOW];
	uint64_t window_size = remap->change->arguments[MREMAP_WINDOW_SIZE];

	if (remap->flags & MREMAP_FIXED)
		return window < remap->from + MAX(remap->old_size, 1) &&
				       remap->from < window + remap->new_size
			       ? 0
			       : window;

	/* The kernel took a range that was free, so what is new there is the destination. */
	SPAN_FOREACH(remap->change, span)
		if (span_is_mapped(span) && span->start - window < window_size &&
		    !holds_any(remap->process, span->start, span->start + 1))
			return span->start;
	return 0;
}

/* Maps @start to @end as a part of a line that shows, from @copy on, what is at @original. */
static int map_like(const struct remap *remap, uint64_t original, uint64_t copy, uint64_t start,
		    uint64_t end)
{
	const struct mapping *source = space_find(process_space(remap->process), original);
	if (!source)
		return 0;

	_cleanup_(file_unrefp) struct file *file = file_ref(source->file);
	struct mapping line = {
		.start = copy,
		.end = end,
		.offset = mapping_offset_at(source, original),
		.file = file,
		.perms = source->perms,
	};
	return edit_put(remap->process, &line, start, end, remap->cause);
}

/* Clears the way for what is moved. What lies opposite a hole survives. */
static int clear_destination(const struct remap *remap, uint64_t start, uint64_t end)
{
	_cleanup_(space_done) struct space before = space_copy(process_space(remap->process));
	uint64_t shift = remap->to - remap->from;
	int r = 0;

	for (uint64_t at = start; r == 0 && holds_any(remap->process, at, end);) {
		const struct mapping *first = space_next(&before, at);
		uint64_t piece = MAX(first->start, at);

		at = MIN(space_line_end(&before, first), end);
		r = edit_remove(remap->process, piece + shift, at + shift, remap->cause);
	}
	return r;
}

static int move_pages(struct remap *remap, uint64_t start, uint64_t end)
{
	struct event event = process_event(remap->process, EVENT_MOVE, remap->cause.tid);
	uint64_t shift = remap->to - remap->from;

	if (!space_measure(process_space(remap->process), &start, &end) ||
	    !span_is_mapped(span_at(remap->change, start + shift)))
		return 0;
	remap->has_moved = true;
	event.move =
		(struct event_move){ start, end, start + shift, remap->flags & MREMAP_DONTUNMAP };
	return clear_destination(remap, start, end) ?: emit(remap->process->context, &event);
}

/* Where the source stays, only its likeness tells a copy from what was there before. */
static bool was_copied(const struct remap *remap)
{
	const struct raw_span *source = span_at(remap->change, remap->from);
	const struct raw_span *copy = span_at(remap->change, remap->to);

	return span_is_mapped(source) && copy && copy->flags == source->flags &&
	       copy->inode == source->inode && copy->offset == source->offset;
}

static int take_move(struct remap *remap)
{
	uint64_t kept_end = remap->from + remap->kept_size;
	int r = 0;

	/* A second view of shared pages. */
	if (remap->old_size == 0)
		return was_copied(remap) ? map_like(remap, remap->from, remap->to, remap->to,
						    remap->to + remap->new_size)
					 : 0;
	if (remap->flags & MREMAP_DONTUNMAP)
		return was_copied(remap) ? move_pages(remap, remap->from, kept_end) : 0;

	SPAN_FOREACH(remap->change, span)
		if (r == 0 && !span_is_mapped(span) && span->start >= remap->from &&
		    span->start < kept_end)
			r = move_pages(remap, span->start, MIN(span->end, kept_end));
	return r;
}

static int take_growth(const struct remap *remap)
{
	uint64_t base = remap->has_moved ? remap->to : remap->from;
	uint64_t start = base + remap->kept_size;
	uint64_t last_page = start - remap->process->context->layout.page_size;
	const struct raw_span *span = span_at(remap->change, start);

	if (remap->old_size == 0 || remap->new_size <= remap->old_size || !span_is_mapped(span) ||
	    span->end < base + remap->new_size ||
	    (!remap->has_moved && holds_any(remap->process, start, base + remap->new_size)))
		return 0;
	return map_like(remap, last_page, last_page, start, base + remap->new_size);
}

static int remove_holes(const struct remap *remap, uint64_t start, uint64_t end)
{
	int r = 0;

	SPAN_FOREACH(remap->change, span)
		if (r == 0 && !span_is_mapped(span))
			r = edit_remove(remap->process, MAX(span->start, start),
					MIN(span_end(span), end), remap->cause);
	return r;
}

/* On overlayfs a record and /proc name different inodes, so that is compared only if need be. */
static bool model_shows(const struct space *space, const struct raw_span *span, bool by_inode)
{
	for (uint64_t at = span->start; at < span->end;) {
		const struct mapping *mapping = space_find(space, at);
		bool is_backed = mapping && file_is_backed(mapping->file);

		if (!mapping || mapping->perms != (span->flags & SPAN_PERMS) ||
		    (is_backed &&
		     mapping_offset_at(mapping, at) != span->offset + at - span->start) ||
		    (by_inode &&
		     span->inode != (is_backed ? (uint32_t)mapping->file->id.inode : 0)))
			return false;
		at = space_line_end(space, mapping);
	}
	return true;
}

/* The model was a poor guide. A span says all about anonymous memory; a file needs /proc. */
static int settle_span(const struct remap *remap, const struct raw_span *span)
{
	struct tracked_process *process = remap->process;
	const struct mapping anonymous = { span->start, span->end,
					   .perms = span->flags & SPAN_PERMS };
	int r = 0;

	if (!model_shows(process_space(process), span, true)) {
		if (span->inode || (span->flags & PERM_SHARED))
			return certainty_note(process, span->start, span->end,
					      process->context->now);
		r = edit_overlay(process, &anonymous, span->start, span->end, remap->cause);
	}
	return r < 0 ? r : certainty_clean(process, span->start, span->end);
}

static bool touches_doubt(const struct remap *remap)
{
	SPAN_FOREACH(remap->change, span)
		if (mm_doubts_range(remap->process->mm, span->start, span->end))
			return true;
	return false;
}

static int verify(const struct remap *remap, bool was_in_doubt)
{
	struct tracked_process *process = remap->process;

	if (remap->change->header.flags & RAW_SPANS_CUT)
		return certainty_lose_now(process, 0, ADDRESS_END);
	SPAN_FOREACH(remap->change, span) {
		int r;

		if (was_in_doubt && span_is_mapped(span))
			r = settle_span(remap, span);
		else if (span_is_mapped(span) ? model_shows(process_space(process), span, false)
					      : !holds_any(process, span->start, span_end(span)))
			r = certainty_clean(process, span->start, span_end(span));
		else
			return certainty_contradict(process);
		if (r < 0)
			return r;
	}
	return 0;
}

int mremap_take(struct tracked_process *process, const struct record *record)
{
	const __u64 *arguments = record->change->arguments;
	_cleanup_(stack_unrefp) struct stack *stack =
		call_state_take_stack(&process->calls, record->tid);
	uint64_t from = arguments[MREMAP_FROM];
	struct remap remap = {
		.process = process,
		.change = record->change,
		.cause = { record->tid, CALL_MREMAP, stack },
		.from = from,
		.old_size = range_end(process->context, from, arguments[MREMAP_OLD_SIZE]) - from,
		.new_size = range_end(process->context, 0, arguments[MREMAP_NEW_SIZE]),
		.flags = arguments[MREMAP_FLAGS],
	};
	bool was_in_doubt = touches_doubt(&remap);

	remap.kept_size = MIN(remap.old_size, remap.new_size);
	remap.to = find_destination(&remap);

	int r = remove_holes(&remap, from + remap.kept_size, from + remap.old_size);
	if (r == 0 && remap.to)
		r = take_move(&remap);
	/* A failure can leave the destination cleared. No other hole is the call's doing. */
	if (r == 0 && was_in_doubt)
		r = remove_holes(&remap, 0, USER_ADDRESS_END);
	else if (r == 0 && remap.to && (remap.flags & MREMAP_FIXED))
		r = remove_holes(&remap, remap.to, remap.to + remap.new_size);
	if (r == 0)
		r = take_growth(&remap);
	return r < 0 ? r : verify(&remap, was_in_doubt);
}
