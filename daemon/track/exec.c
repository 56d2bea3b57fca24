#include "track/exec.h"

#include "track/attach-verify.h"
#include "track/certainty.h"
#include "track/cgroups.h"
#include "track/held-lines.h"
#include "track/mapped-files.h"
#include "track/schedule.h"

#define FOUR_GIB (4 * GIB)

bool exec_is_phantom(const struct host_layout *layout, const struct region *region)
{
	return region->name_size == 0 && (region->perms & PERM_WRITE) &&
	       layout->stack_top - region->end <= layout->page_size;
}

bool exec_goes_on(struct mm_state *mm, const struct region *region)
{
	if (mm->exec_phase == EXEC_ENDING &&
	    (!region->name_size || region->name[0] != '[' || region_is_named(region, "[stack]") ||
	     region_is_named(region, "[heap]")))
		mm->exec_phase = EXEC_OVER;
	return mm->exec_phase != EXEC_OVER;
}

/* A service or a container has entered its cgroup by its exec, and the prefetch has asked which. */
static int take_prefetched_cgroup(const struct discovery *discovery,
				  struct tracked_process *process)
{
	const struct snapshot_request *request =
		snapshot_request_find(discovery->requests, process->pid);

	if (process->context->has_task_hooks || !request || !request->arrived_at ||
	    request->snapshot.result < 0 || request->snapshot.since <= process->context->now)
		return 0;
	return cgroup_take_snapshot(process, &request->snapshot);
}

int exec_take(struct discovery *discovery, struct tracked_process *process,
	      const struct record *record)
{
	struct track_context *context = process->context;
	_cleanup_(text_unrefp) struct text *comm =
		pool_text(context->pool, record->comm.name, record->comm.size);
	struct event event = process_event(process, EVENT_EXEC, record->pid);

	/* A task that has an event twice reports it twice. */
	if (process->mm->exec_phase == EXEC_BEGUN && comm == process->modelled->comm)
		return 0;
	event.comm = comm;
	int r = comm ? emit(context, &event) : -ENOMEM;
	if (r == 0)
		r = process_renew_mm(process) ?: cgroup_take_exec(process);
	if (r < 0)
		return r;

	uint64_t blind_until = MAX(process->mm->blind_until, context->blind_until);
	process->mm->exec_phase = EXEC_BEGUN;
	process->renamed_at = context->now;
	process->unwatched = false;
	process->death.earlier_peak = NEVER;
	if (record->pid == discovery->command_pid)
		discovery->command_pid = 0;
	if (context->now < blind_until)
		r = certainty_lose(
			process, 0, ADDRESS_END,
			(struct event_gap){ context->now, blind_until, .cause = GAP_LOST_SIGHT });
	if (r == 0)
		r = attach_verify_keep_doubt(discovery->attach, process);
	schedule_activity(process, true);
	return r < 0 ? r : take_prefetched_cgroup(discovery, process);
}

/* It has no record. */
static int add_vsyscall(struct tracked_process *process, struct cause cause)
{
	struct track_context *context = process->context;
	struct mapping line = { 0 };

	if (!context->layout.vsyscall.end || process->mm->is_32_bit)
		return 0;
	int r = mapped_file_resolve(process, &context->layout.vsyscall, context->now, false, &line);
	if (r == 0)
		r = edit_put(process, &line, line.start, line.end, cause);
	file_unref(line.file);
	process->mm->has_vsyscall = true;
	return r;
}

int exec_take_map(struct tracked_process *process, const struct record *record,
		  const struct mapping *line)
{
	const struct region *region = &record->map.region;
	struct cause cause = { .tid = record->tid, .call = CALL_EXEC };
	struct mm_state *mm = process->mm;

	if (mm->exec_phase == EXEC_BEGUN)
		mm->exec_phase = EXEC_LOADING;
	if (region_is_file(region) && process_is_exact(process)) {
		held_line_keep(process, line, cause);
		return 0;
	}

	int r = region_is_file(region) ? edit_put(process, line, line->start, line->end, cause)
				       : edit_overlay(process, line, line->start, line->end, cause);
	if (r >= 0)
		r = certainty_clean(process, line->start, line->end);
	if (region_is_named(region, "[stack]"))
		mm->is_32_bit = region->end <= FOUR_GIB;
	if (r < 0 || !region_is_named(region, "[vdso]"))
		return r;
	mm->exec_phase = EXEC_ENDING;
	return add_vsyscall(process, cause);
}

int exec_take_step(struct tracked_process *process, uint64_t total_pages)
{
	struct mm_state *mm = process->mm;
	struct mapping *image = &mm->held.line;

	/* Without a size to compare, any step may have given back pages. */
	if (!process_is_exact(process))
		return certainty_lose_now(process, 0, ADDRESS_END);
	if (mm->exec_phase == EXEC_OVER) /* The exec's own record is still to come. */
		return 0;

	uint64_t excess =
		saturating_sub(certainty_modelled_bytes(process) + held_line_growth(process),
			       total_pages * process->context->layout.page_size);
	image->end -= MIN(excess, image->end - image->start);
	if (image->start == image->end)
		held_line_done(&mm->held);
	return certainty_check_size(process, total_pages, held_line_growth(process));
}
