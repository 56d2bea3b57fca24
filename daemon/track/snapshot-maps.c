#include "track/snapshot-maps.h"

#include "track/attach-verify.h"
#include "track/certainty.h"
#include "track/held-lines.h"
#include "track/mapped-files.h"

struct comparison {
	struct tracked_process *process;
	const struct proc_snapshot *snapshot;
	bool only_count;
	bool differs;
};

/* Each mapping on its own, since each was last seen at another time. */
static int remove_range(struct comparison *comparison, uint64_t start, uint64_t end)
{
	struct tracked_process *process = comparison->process;
	const struct mapping *mapping;
	int r = 0;

	while (r == 0 && start < end && (mapping = space_next(process_space(process), start)) &&
	       mapping->start < end) {
		uint64_t from = MAX(start, mapping->start);

		start = MIN(end, mapping->end);
		comparison->differs = true;
		if (!comparison->only_count)
			r = edit_remove(process, from, start, (struct cause){ 0 });
	}
	return r;
}

static int copy_range(struct comparison *comparison, const struct mapping *line, uint64_t start,
		      uint64_t end)
{
	struct tracked_process *process = comparison->process;
	int r = comparison->only_count
			? difference_is_any(edit_compare(process_space(process), line, start, end))
			: edit_overlay(process, line, start, end, (struct cause){ 0 });

	comparison->differs |= r > 0;
	return MIN(r, 0);
}

/* The reading shows @line in this range, or nothing if that is NULL. */
static int compare_range(struct comparison *comparison, const struct mapping *line, uint64_t start,
			 uint64_t end)
{
	DIRTY_FOREACH_IN(&comparison->process->mm->dirty, start, end, range) {
		uint64_t from = MAX(start, range->start), to = MIN(end, range->end);

		if (dirty_until(range) > comparison->snapshot->since || from >= to)
			continue;
		int r = line ? copy_range(comparison, line, from, to)
			     : remove_range(comparison, from, to);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Lines overlap where the process split or merged them meanwhile, and then both are right. */
static int compare_all(struct comparison *comparison)
{
	const struct proc_snapshot *snapshot = comparison->snapshot;
	struct region_reader reader = region_list_read(&snapshot->maps);
	uint64_t reached = 0;

	for (const struct region *region; (region = region_reader_next(&reader));) {
		struct mapping line = { 0 };

		int r = mapped_file_resolve(comparison->process, region, snapshot->since, false,
					    &line);
		if (r == 0)
			r = compare_range(comparison, NULL, reached, line.start);
		if (r == 0)
			r = compare_range(comparison, &line, MAX(reached, line.start), line.end);
		file_unref(line.file);
		if (r < 0)
			return r;
		reached = MAX(reached, line.end);
	}
	return compare_range(comparison, NULL, reached, ADDRESS_END);
}

/* An audit of what was believed exact: if it finds anything, the log has been wrong for a while. */
static int audit(struct comparison *comparison)
{
	struct tracked_process *process = comparison->process;
	struct event event = process_event(process, EVENT_GAP, process->pid);

	comparison->only_count = true;
	int r = compare_all(comparison);
	comparison->only_count = false;
	if (r < 0 || !comparison->differs)
		return r;

	event.gap =
		(struct event_gap){ process->mm->known_until, event.time, .cause = GAP_UNTRACED };
	process->mm->auditing = false;
	return emit(process->context, &event) ?: compare_all(comparison);
}

int snapshot_maps_apply(struct attach *attach, struct tracked_process *process,
			const struct proc_snapshot *snapshot)
{
	const struct region *vsyscall = &process->context->layout.vsyscall;
	struct comparison comparison = { process, snapshot };
	struct mm_state *mm = process->mm;

	mm->filled.tid = 0;
	int r = certainty_before_change(process);
	/* The reading may have seen what a held line stands for, but its record must log that. */
	if (r == 0 && mm->held.pid)
		r = certainty_clean(process, mm->held.line.start, mm->held.line.end);
	if (r == 0)
		r = mm->auditing && !process_is_polled(process) ? audit(&comparison)
								: compare_all(&comparison);
	if (r == 0)
		r = dirty_remove_until(&mm->dirty, snapshot->since);
	mm->has_vsyscall = vsyscall->end && space_find(process_space(process), vsyscall->start);
	if (r == 0)
		r = attach_verify_keep_doubt(attach, process);
	if (r < 0 || mm_is_in_doubt(mm))
		return r < 0 ? r : comparison.differs;

	struct event event = process_event(process, EVENT_SNAPSHOT, 0);
	event.snapshot_exact = !mm->untraced;
	mm->known_until = snapshot->since;
	return emit(process->context, &event) ?: comparison.differs;
}
