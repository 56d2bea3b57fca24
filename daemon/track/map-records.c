#include "track/map-records.h"

#include "track/certainty.h"
#include "track/exec.h"
#include "track/held-lines.h"
#include "track/mapped-files.h"
#include "track/schedule.h"

static bool has_stack_ending_at(const struct tracked_process *process, uint64_t end)
{
	const struct mapping *top = space_find(process_space(process), end - 1);

	return top && top->end == end && !file_is_backed(top->file);
}

/* Reading another process's memory can grow its stack, and the record then names the reader. */
static bool is_foreign_stack(const struct tracked_process *process, const struct region *region)
{
	uint64_t start = region->start, end = region->end;

	return region_is_named(region, "[stack]") && !mm_is_in_doubt(process->mm) &&
	       space_measure(process_space(process), &start, &end) == 0;
}

static int take_foreign_stack(struct process_table *table, const struct region *region)
{
	struct tracked_process *process;

	IDMAP_FOREACH(&table->by_pid, process) {
		int r = has_stack_ending_at(process, region->end)
				? certainty_lose_now(process, region->start, region->end)
				: 0;
		if (r < 0)
			return r;
	}
	return 0;
}

static enum call guess_call(const struct region *region)
{
	if (region_is_named(region, "[heap]"))
		return CALL_BRK;
	if (region_is_named(region, "[stack]"))
		return CALL_STACK;
	if (region->name_size > 5 && memcmp(region->name, "/SYSV", 5) == 0)
		return CALL_SHMAT;
	return CALL_MMAP;
}

/* The model is no guide to what the call did. */
static int take_as_guess(struct tracked_process *process, const struct mapping *line,
			 struct cause cause)
{
	int r = edit_overlay(process, line, line->start, line->end, cause);

	/* Nothing differs: what was there went unseen, and is back. */
	if (r == 0 && cause.call != CALL_STACK)
		r = edit_put_guess(process, line, line->start, line->end, cause);
	return r < 0 ? r : certainty_clean(process, line->start, line->end);
}

static int take_line(struct tracked_process *process, const struct record *record,
		     const struct mapping *line)
{
	_cleanup_(stack_unrefp) struct stack *stack =
		call_state_take_stack(&process->calls, record->tid);
	struct cause cause = { .tid = record->tid, .call = guess_call(&record->map.region) };
	struct mm_state *mm = process->mm;

	if (cause.call != CALL_STACK)
		cause.stack = stack;
	if (process_is_polled(process) || mm_doubts_range(mm, line->start, line->end))
		return take_as_guess(process, line, cause);

	struct difference difference =
		edit_compare(process_space(process), line, line->start, line->end);
	/* The kernel names the heap's first growth before it knows it as one. */
	bool may_start_heap = !line->file && difference.hole_start == mm->brk;
	if (difference.n_holes != 1 || difference.in_pages || difference.in_permissions ||
	    may_start_heap) {
		held_line_keep(process, line, cause);
		return 0;
	}

	mm->filled = (struct filled_hole){ difference.hole_start, difference.hole_end, line->start,
					   line->end, record->tid };
	int r = edit_put(process, line, difference.hole_start, difference.hole_end, cause);
	return r < 0 ? r : certainty_clean(process, line->start, line->end);
}

/* The prefetch misses a process that it did not know to belong. */
static int resolve(const struct tracked_process *process, struct record *record,
		   struct mapping *ret)
{
	_cleanup_(file_unrefp) struct file *file = NULL;
	const struct region *region = &record->map.region;
	struct track_context *context = process->context;

	if (!region_is_file(region))
		return mapped_file_resolve(process, region, record->time, false, ret);

	const struct mapped_file asker = {
		.time = record->time,
		.generation = record->map.generation,
		.pid = record->pid,
		.tid = record->tid,
	};
	int r = record->map.requested ? 0 : mapped_file_request(context, region, asker, &file);
	record->map.requested = true;
	return r < 0 ? r
		     : mapped_file_resolve(process, region, record->time,
					   record_may_wait(context, record, VERSION_WAIT_MAX), ret);
}

int map_record_take(struct tracked_process *process, struct record *record)
{
	const struct region *region = &record->map.region;
	struct mapping line = { 0 };

	if (exec_is_phantom(&process->context->layout, region))
		return 0;

	process->mm->filled.tid = 0;
	int r = process->mm->held.pid ? held_line_displace(process, record->tid) : 0;
	if (r < 0)
		return r;
	if (region_is_named(region, "//toolong") || region_is_named(region, "//enomem"))
		return certainty_lose_now(process, region->start, region->end);

	bool is_of_exec = exec_goes_on(process->mm, region);
	if (!is_of_exec && is_foreign_stack(process, region))
		return take_foreign_stack(process->table, region);

	r = resolve(process, record, &line);
	if (r == 0)
		r = is_of_exec ? exec_take_map(process, record, &line)
			       : take_line(process, record, &line);
	file_unref(line.file);
	schedule_activity(process, true);
	return r;
}
