#include "track/held-lines.h"

#include "track/certainty.h"
#include "track/spans.h"

/* The record follows within microseconds, unless the thread is preempted. */
#define HOLD_MAX (100 * MSEC)

void held_line_keep(struct tracked_process *process, const struct mapping *line, struct cause cause)
{
	struct held_line *held = &process->mm->held;

	assert(!held->pid && !process_is_polled(process));
	*held = (struct held_line){ *line, process->pid };
	held->line.file = file_ref(line->file);
	held->line.stack = stack_ref(cause.stack);
	held->line.tid = cause.tid;
	held->line.call = cause.call;
	held->line.born = process->context->now;
	process->table->oldest_hold = MIN(process->table->oldest_hold, held->line.born);
}

uint64_t held_line_growth(const struct tracked_process *process)
{
	const struct mapping *line = &process->mm->held.line;
	uint64_t start = line->start, end = line->end;

	return line->end - line->start - space_measure(process_space(process), &start, &end);
}

/* The range from @start to @end is new, whatever was there; the rest only where it differs. */
static int release(struct tracked_process *process, uint64_t start, uint64_t end)
{
	_cleanup_(held_line_done) struct held_line held = process->mm->held;
	struct tracked_process *caller = process_find(process->table, held.pid);
	const struct mapping *line = &held.line;
	struct cause cause = { line->tid, line->call, line->stack };

	process->mm->held = (struct held_line){ 0 };
	if (caller && caller->mm == process->mm)
		process = caller;

	int r = start < end ? edit_put(process, line, start, end, cause) : 0;
	if (r == 0)
		r = edit_overlay(process, line, line->start, line->end, cause);
	return r < 0 ? r : certainty_clean(process, line->start, line->end);
}

int held_line_flush(struct tracked_process *process)
{
	const struct held_line *held = &process->mm->held;

	if (!held->pid)
		return 0;
	return release(process, held->line.start,
		       held->line.call == CALL_EXEC ? held->line.end : held->line.start);
}

/* Its call gave no record, so it was a plain mmap, and the model was wrong about that range. */
static int release_unexplained(struct tracked_process *process)
{
	int r = certainty_contradict(process);

	return r < 0 ? r : held_line_flush(process);
}

static int name_as_heap(struct tracked_process *process)
{
	struct mapping *line = &process->mm->held.line;

	line->call = CALL_BRK;
	if (!line->file)
		line->file = pool_file(process->context->pool, "[heap]", strlen("[heap]"),
				       (struct file_id){ 0 });
	return line->file ? 0 : -ENOMEM;
}

int held_line_explain(struct tracked_process *process, const struct record *record)
{
	struct mapping *line = &process->mm->held.line;
	const struct raw_change *change = record->change;
	uint64_t start, end;

	if (!process->mm->held.pid)
		return 0;
	if (line->call == CALL_EXEC)
		return held_line_flush(process);
	if (line->tid != record->tid)
		return release_unexplained(process);

	switch (change->header.kind) {
	case RAW_MAP_FIXED:
		start = change->arguments[0];
		end = range_end(process->context, start, change->arguments[1]);
		line->call = CALL_MMAP;
		if (start < line->start || end > line->end)
			return release_unexplained(process);
		return release(process, start, end);
	case RAW_BRK:
		return name_as_heap(process) ?: held_line_flush(process);
	case RAW_OTHER:
		return held_line_flush(process);
	default:
		return release_unexplained(process);
	}
}

int held_line_displace(struct tracked_process *process, uint32_t tid)
{
	const struct mapping *line = &process->mm->held.line;

	if (!process->mm->held.pid || line->call == CALL_EXEC)
		return held_line_flush(process);

	/* An mprotect gives one for each VMA that it changes. */
	struct difference difference =
		edit_compare(process_space(process), line, line->start, line->end);
	if (line->tid == tid && difference.in_permissions && !difference.in_pages &&
	    !difference.n_holes)
		return held_line_flush(process);
	return release_unexplained(process);
}

int held_lines_tend(struct process_table *table)
{
	uint64_t overdue = saturating_sub(table->context->now, HOLD_MAX);
	struct tracked_process *process;
	int r = 0;

	if (table->oldest_hold > overdue)
		return 0;
	table->oldest_hold = NEVER;
	IDMAP_FOREACH(&table->by_pid, process) {
		const struct held_line *held = &process->mm->held;

		/* The loader may be waiting for a disk. If it trims later, the size will tell. */
		if (r == 0 && held->pid && held->line.born <= overdue)
			r = held->line.call == CALL_EXEC ? held_line_flush(process)
							 : release_unexplained(process);
		else if (held->pid)
			table->oldest_hold = MIN(table->oldest_hold, held->line.born);
	}
	return r;
}
