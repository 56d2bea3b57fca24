/* The system calls that remove or move mappings, for which the kernel has no record of its own. */
#include <sys/mman.h>

#include "track/state.h"

#define ERRNO_MAX 4095

struct remap {
	uint64_t from, to, old_size, new_size, flags, returned_at;
	struct cause cause;
};

static uint64_t range_end(const struct tracker *tracker, uint64_t start, uint64_t size)
{
	return size > ADDRESS_END - MIN(start, ADDRESS_END)
		       ? ADDRESS_END
		       : start + align_up(size, tracker->page_size);
}

static bool holds_any(const struct watch *watch, uint64_t start, uint64_t end)
{
	const struct mapping *mapping = space_next(watch_space(watch), start);

	return start < end && mapping && mapping->start < end;
}

/* A call that fails late has already removed what was in its way. No errno tells which it was. */
static int take_failure(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t size)
{
	uint64_t end = range_end(tracker, start, size);

	if (start % tracker->page_size != 0 ||
	    !(holds_any(watch, start, end) || doubt_overlaps(watch->ledger, start, end)))
		return 0;
	return doubt_untraced(tracker, watch, start, end);
}

/* Maps @start to @end as a part of a line that shows, from @copy on, what is at @original. */
static int map_like(struct tracker *tracker, struct watch *watch, const struct remap *remap,
		    uint64_t original, uint64_t copy, uint64_t start, uint64_t end)
{
	const struct mapping *source = space_find(watch_space(watch), original);

	if (doubt_overlaps(watch->ledger, original, original + 1)) {
		int r = doubt_note(tracker, watch, start, end, remap->returned_at);
		if (r < 0 || !source)
			return r;
	} else if (!source) {
		return doubt_untraced(tracker, watch, 0, ADDRESS_END);
	} else {
		int r = doubt_settle(tracker, watch, start, end);
		if (r < 0)
			return r;
	}

	_cleanup_(file_unrefp) struct file *file = file_ref(source->file);
	struct mapping line = {
		.start = copy,
		.end = end,
		.offset = mapping_offset_at(source, original),
		.file = file,
		.perms = source->perms,
	};
	bool is_unforked = space_find(&watch->ledger->unforked, original);
	int r = maps_put(tracker, watch, &line, start, end, remap->cause);
	if (r == 0 && is_unforked)
		r = space_map(&watch->ledger->unforked,
			      &(struct mapping){ .start = start, .end = end }, false);
	return r;
}

/* Clears the way for what is moved. What lies opposite a hole survives. */
static int clear_destination(struct tracker *tracker, struct watch *watch,
			     const struct remap *remap, uint64_t size)
{
	_cleanup_(space_done) struct space before = space_copy(watch_space(watch));
	uint64_t shift = remap->to - remap->from, end = remap->from + size;
	int r = 0;

	for (uint64_t at = remap->from; r == 0 && holds_any(watch, at, end);) {
		const struct mapping *first = space_next(&before, at);
		uint64_t start = MAX(first->start, at);

		at = MIN(space_line_end(&before, first), end);
		r = maps_remove(tracker, watch, start + shift, at + shift, remap->cause);
	}
	return r;
}

static int move_pages(struct tracker *tracker, struct watch *watch, const struct remap *remap,
		      uint64_t size)
{
	struct ledger *ledger = watch->ledger;
	struct event event = watch_event(tracker, watch, EVENT_MOVE, remap->cause.tid);
	uint64_t end = remap->from + size;
	bool is_in_doubt = doubt_overlaps(ledger, remap->from, end);

	event.move =
		(struct event_move){ remap->from, end, remap->to, remap->flags & MREMAP_DONTUNMAP };
	int r = clear_destination(tracker, watch, remap, size);
	if (r == 0 && holds_any(watch, remap->from, end))
		r = emit(tracker, &event);
	else if (r == 0 && !is_in_doubt)
		return doubt_untraced(tracker, watch, 0, ADDRESS_END);
	if (r == 0 && ledger->unforked.root)
		r = space_move(&ledger->unforked, &event.move);
	if (r == 0 && !event.move.keeps_source)
		r = doubt_settle(tracker, watch, remap->from, end);
	if (r == 0 && is_in_doubt)
		r = doubt_note(tracker, watch, remap->to, remap->to + size, remap->returned_at);
	return r;
}

static int take_failed_mremap(struct tracker *tracker, struct watch *watch,
			      const struct remap *remap, uint64_t error)
{
	if (!(remap->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) || error == EINVAL)
		return 0;

	int r = remap->flags & MREMAP_FIXED
			? take_failure(tracker, watch, remap->to, remap->new_size)
			: 0;
	return r < 0 ? r : take_failure(tracker, watch, remap->from, remap->old_size);
}

static int take_mremap(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	const struct record_call *call = &record->call;
	_cleanup_(stack_unrefp) struct stack *stack =
		samples_claim_call_stack(tracker, record->tid);
	struct remap remap = {
		.from = call->arguments[0],
		.old_size = align_up(call->arguments[1], tracker->page_size),
		.new_size = align_up(call->arguments[2], tracker->page_size),
		.flags = call->arguments[3],
		.to = call->arguments[4],
		.returned_at = call->returned_at,
		.cause = { .tid = record->tid, .call = CALL_MREMAP, .stack = stack },
	};
	uint64_t kept = MIN(remap.old_size, remap.new_size);
	int r = 0;

	if (-call->result <= ERRNO_MAX && call->result)
		return take_failed_mremap(tracker, watch, &remap, -call->result);
	remap.to = call->result;
	watch->ledger->changed_at = tracker->now;

	/* A second view of shared pages. */
	if (remap.old_size == 0)
		return map_like(tracker, watch, &remap, remap.from, remap.to, remap.to,
				remap.to + remap.new_size);
	if (remap.old_size > kept)
		r = maps_remove(tracker, watch, remap.from + kept,
				range_end(tracker, remap.from, remap.old_size), remap.cause);
	if (r == 0 && remap.to != remap.from)
		r = move_pages(tracker, watch, &remap, kept);
	if (r < 0 || remap.new_size == kept)
		return r;

	uint64_t last_page = remap.to + kept - tracker->page_size;
	return map_like(tracker, watch, &remap, last_page, last_page, remap.to + kept,
			remap.to + remap.new_size);
}

static uint64_t labelled_heap_end(const struct watch *watch, uint64_t from)
{
	uint64_t end = from;

	for (const struct mapping *mapping = space_find(watch_space(watch), from);
	     mapping && file_is_named(mapping->file, "[heap]");
	     mapping = space_find(watch_space(watch), end))
		end = space_line_end(watch_space(watch), mapping);
	return end;
}

/* It returns the break, whether or not it moved that. Growth has a record of its own. */
static int take_brk(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	struct ledger *ledger = watch->ledger;
	uint64_t now = align_up(record->call.result, tracker->page_size), before = ledger->brk;
	int r = 0;

	if (!before) {
		before = labelled_heap_end(watch, now);
		if (doubt_overlaps(ledger, now, now + 1))
			r = doubt_renew(tracker, watch);
	}
	ledger->brk = tracker->now > ledger->blind_until ? now : 0;
	if (r < 0 || now >= before)
		return r;
	return maps_remove(tracker, watch, now, before,
			   (struct cause){ .tid = record->tid, .call = CALL_BRK });
}

static bool path_starts_with(const struct file *file, const char *prefix)
{
	return file && strncmp(file->path->bytes, prefix, strlen(prefix)) == 0;
}

/* It removes whatever is left of the attachment, and spares other mappings in between. */
static int take_shmdt(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	_cleanup_(space_done) struct space before = space_copy(watch_space(watch));
	struct cause cause = { .tid = record->tid, .call = CALL_SHMDT };
	uint64_t address = record->call.arguments[0], start = 0, end = 0;
	const struct file *segment = NULL;
	int r = 0;

	SPACE_FOREACH_IN(&before, address, ADDRESS_END, piece) {
		if (piece->offset != piece->start - address || !(piece->perms & PERM_SHARED) ||
		    !(segment ? file_same_backing(piece->file, segment)
			      : path_starts_with(piece->file, "/SYSV")))
			continue;
		segment = piece->file;
		if (piece->start != end) {
			r = maps_remove(tracker, watch, start, end, cause);
			start = piece->start;
		}
		end = piece->end;
		if (r < 0)
			return r;
	}
	if (doubt_overlaps(watch->ledger, address, MAX(end, address + 1)))
		r = doubt_renew(tracker, watch);
	return r < 0 ? r : maps_remove(tracker, watch, start, end, cause);
}

/* A context's id is the address of its ring. */
static int take_io_destroy(struct tracker *tracker, struct watch *watch,
			   const struct record *record)
{
	uint64_t address = record->call.arguments[0];
	const struct mapping *ring = space_find(watch_space(watch), address);

	if (doubt_overlaps(watch->ledger, address, address + 1))
		return doubt_renew(tracker, watch);
	if (!ring || ring->start != address || !path_starts_with(ring->file, "/[aio]"))
		return 0;
	return maps_remove(tracker, watch, address, space_line_end(watch_space(watch), ring),
			   (struct cause){ .tid = record->tid, .call = CALL_IO_DESTROY });
}

static int take_madvise(const struct tracker *tracker, struct ledger *ledger,
			const struct record_call *call)
{
	struct mapping range = {
		.start = call->arguments[0],
		.end = range_end(tracker, call->arguments[0], call->arguments[1]),
	};

	if (range.start % tracker->page_size != 0 || range.end == ADDRESS_END)
		return 0;
	if (call->arguments[2] == MADV_DOFORK)
		return space_unmap(&ledger->unforked, range.start, range.end);
	return space_map(&ledger->unforked, &range, false);
}

int calls_take(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	const uint64_t *arguments = record->call.arguments;

	watch->ledger->exec_phase = EXEC_OVER;
	switch (record->probe) {
	case PROBE_MUNMAP:
		return maps_remove(tracker, watch, arguments[0],
				   range_end(tracker, arguments[0], arguments[1]),
				   (struct cause){ .tid = record->tid, .call = CALL_MUNMAP });
	case PROBE_MMAP_FIXED:
		return take_failure(tracker, watch, arguments[0], arguments[1]);
	case PROBE_MREMAP:
		return take_mremap(tracker, watch, record);
	case PROBE_BRK:
		return take_brk(tracker, watch, record);
	case PROBE_SHMDT:
		return take_shmdt(tracker, watch, record);
	case PROBE_IO_DESTROY:
		return take_io_destroy(tracker, watch, record);
	case PROBE_MADVISE:
		return take_madvise(tracker, watch->ledger, &record->call);
	default:
		return 0;
	}
}

int calls_take_unpaired(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	const struct record_unpaired *unpaired = &record->unpaired;
	struct ledger *ledger = watch->ledger;

	if (unpaired->missed_at) {
		struct event_gap gap = { unpaired->missed_at, tracker->now, .cause = GAP_UNTRACED };

		return doubt_raise(tracker, watch, 0, ADDRESS_END, gap);
	}
	/* The system calls of a 32-bit process pass the tracepoints by, but take the lock. */
	if ((ledger->is_32_bit && ledger->exec_phase != EXEC_LOADING) ||
	    (unpaired->suspect && ledger_is_in_doubt(ledger)))
		return doubt_untraced(tracker, watch, 0, ADDRESS_END);
	/* It may as well have been an mlock. A look will tell. */
	if (unpaired->suspect)
		schedule_maps(tracker, ledger, tracker->now);
	return 0;
}
