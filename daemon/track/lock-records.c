#include "track/lock-records.h"

#include "track/certainty.h"
#include "track/exec.h"
#include "track/fork-copy.h"
#include "track/held-lines.h"
#include "track/mremap.h"
#include "track/spans.h"

/* Removes what the model has in the record's holes, up to @limit. */
static int remove_holes(struct tracked_process *process, const struct record *record,
			enum call call, uint64_t limit)
{
	int r = 0;

	SPAN_FOREACH(record->change, span)
		if (r == 0 && !span_is_mapped(span))
			r = edit_remove(process, span->start, MIN(span_end(span), limit),
					(struct cause){ .tid = record->tid, .call = call });
	return r;
}

/* Its size will tell whether an exact space has lost more than the record had room for. */
static int remove_all_holes(struct tracked_process *process, const struct record *record,
			    enum call call)
{
	int r = remove_holes(process, record, call, USER_ADDRESS_END);

	if (r == 0 && (record->change->header.flags & RAW_SPANS_CUT) && !process_is_exact(process))
		return certainty_lose_now(process, 0, ADDRESS_END);
	return r;
}

static int take_munmap(struct tracked_process *process, const struct record *record)
{
	const struct raw_change *change = record->change;
	uint64_t start = change->arguments[0];

	if (change->header.n_spans)
		return remove_all_holes(process, record, CALL_MUNMAP);
	return edit_remove(process, start, range_end(process->context, start, change->arguments[1]),
			   (struct cause){ .tid = record->tid, .call = CALL_MUNMAP });
}

/* Logs a range again as a part of the line that is there, with another label if @label. */
static int put_again(struct tracked_process *process, const struct filled_hole *filled,
		     uint64_t start, uint64_t end, enum call call, struct file *label)
{
	const struct mapping *part = space_find(process_space(process), filled->start);
	if (!part || start < filled->line_start || end > filled->line_end)
		return 0;

	_cleanup_(file_unrefp) struct file *file = file_ref(label ? label : part->file);
	_cleanup_(stack_unrefp) struct stack *stack = stack_ref(part->stack);
	const struct mapping line = {
		.start = filled->line_start,
		.end = filled->line_end,
		.offset = mapping_offset_at(part, filled->line_start),
		.file = file,
		.perms = part->perms,
	};
	return edit_put(process, &line, start, end, (struct cause){ filled->tid, call, stack });
}

/* One that fails late has already removed what was in its way. */
static int take_map_fixed(struct tracked_process *process, const struct record *record,
			  const struct filled_hole *filled)
{
	uint64_t start = record->change->arguments[0];
	uint64_t end = range_end(process->context, start, record->change->arguments[1]);

	/* Beside the hole that it filled, it has replaced pages that looked the same. */
	if (filled->tid == record->tid && start <= filled->start && filled->end <= end &&
	    end - start > filled->end - filled->start && record->change->header.n_spans == 1 &&
	    span_is_mapped(record->change->spans))
		return put_again(process, filled, start, end, CALL_MMAP, NULL);
	return remove_all_holes(process, record, CALL_MMAP);
}

static int take_brk(struct tracked_process *process, const struct record *record,
		    const struct filled_hole *filled)
{
	struct track_context *context = process->context;
	struct mm_state *mm = process->mm;
	uint64_t before = mm->brk, after = range_end(context, 0, record->change->arguments[0]);

	mm->brk = context->now > MAX(mm->blind_until, context->blind_until) ? after : 0;

	/* A first growth that passed for an mmap, because the break was not known. */
	const struct mapping *top = space_find(process_space(process), after - 1);
	if (!before && filled->tid == record->tid && filled->end == after && top && !top->file) {
		_cleanup_(file_unrefp) struct file *heap =
			pool_file(context->pool, "[heap]", strlen("[heap]"), (struct file_id){ 0 });

		return heap ? put_again(process, filled, filled->start, after, CALL_BRK, heap)
			    : -ENOMEM;
	}
	return remove_holes(process, record, CALL_BRK, before ? before : USER_ADDRESS_END);
}

static bool is_shared_memory_segment(const struct file *file)
{
	return file && strncmp(file->path->bytes, "/SYSV", strlen("/SYSV")) == 0;
}

/* It removes whatever is left of the attachment, and spares other mappings in between. */
static int take_shmdt(struct tracked_process *process, const struct record *record)
{
	_cleanup_(space_done) struct space before = space_copy(process_space(process));
	struct cause cause = { .tid = record->tid, .call = CALL_SHMDT };
	uint64_t address = record->change->arguments[0], start = 0, end = 0;
	const struct file *segment = NULL;
	int r = 0;

	if (process_is_exact(process) &&
	    certainty_modelled_bytes(process) ==
		    record->change->total_pages * process->context->layout.page_size)
		return 0; /* It has failed. */
	/* Any dirty range above may have held a piece. */
	if (mm_doubts_range(process->mm, address, ADDRESS_END) &&
	    dirty_renew(&process->mm->dirty, process->context->now) < 0)
		return -ENOMEM;

	SPACE_FOREACH_IN(&before, address, ADDRESS_END, piece) {
		if (piece->offset != piece->start - address || !(piece->perms & PERM_SHARED) ||
		    !(segment ? file_same_backing(piece->file, segment)
			      : is_shared_memory_segment(piece->file)))
			continue;
		segment = piece->file;
		if (piece->start != end) {
			r = edit_remove(process, start, end, cause);
			start = piece->start;
		}
		end = piece->end;
		if (r < 0)
			return r;
	}
	return edit_remove(process, start, end, cause);
}

static int apply(struct tracked_process *process, const struct record *record,
		 const struct filled_hole *filled)
{
	switch (record->change->header.kind) {
	case RAW_MUNMAP:
		return take_munmap(process, record);
	case RAW_MAP_FIXED:
		return take_map_fixed(process, record, filled);
	case RAW_MREMAP:
		return mremap_take(process, record);
	case RAW_BRK:
		return take_brk(process, record, filled);
	case RAW_SHMDT:
		return take_shmdt(process, record);
	case RAW_IO_DESTROY: /* A context's id is the address of its ring. */
		return remove_holes(process, record, CALL_IO_DESTROY, USER_ADDRESS_END);
	default:
		return 0;
	}
}

int lock_record_take(struct tracked_process *process, const struct record *record)
{
	const struct raw_change *change = record->change;
	struct mm_state *mm = process->mm;
	struct filled_hole filled = mm->filled;
	bool total_is_earlier = change->header.flags & RAW_TOTAL_IS_EARLIER;

	process->is_in_other_root = change->header.flags & RAW_IN_OTHER_ROOT;
	if (change->header.kind == RAW_EXEC)
		process->death.earlier_peak = change->arguments[0];
	if (process_is_polled(process))
		return 0;
	if (change->header.kind == RAW_FORK_HOLES) /* This one is not written under the lock. */
		return fork_copy_take_holes(process, record->tid, change);
	if (change->header.kind == RAW_EXEC)
		return exec_take_step(process, change->total_pages);

	mm->exec_phase = EXEC_OVER;
	mm->filled.tid = 0;
	int r = mm->held.pid ? held_line_explain(process, record) : 0;
	if (r == 0 && total_is_earlier)
		r = certainty_check_size(process, change->total_pages, 0);
	if (r == 0)
		r = apply(process, record, &filled);
	if (r == 0 && !total_is_earlier)
		r = certainty_check_size(process, change->total_pages, 0);
	/* An mprotect that changed nothing leaves its stack to no other call. */
	if (change->header.kind == RAW_OTHER)
		stack_unref(call_state_take_stack(&process->calls, record->tid));
	if (r == 0 && change->header.kind == RAW_FORK_COPY)
		r = fork_copy_keep(process, record->tid);
	return r;
}
