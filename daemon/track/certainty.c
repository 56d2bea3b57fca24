#include "track/certainty.h"

#include "track/schedule.h"

int certainty_note(struct tracked_process *process, uint64_t start, uint64_t end, uint64_t until)
{
	struct mm_state *mm = process->mm;

	if (!mm->auditing)
		schedule_maps(process, until + SETTLING_TIME);
	if (start == 0 && end == ADDRESS_END) {
		mm->blind_until = MAX(mm->blind_until, until);
		mm->brk = 0;
	}
	return dirty_add(&mm->dirty, start, end, until);
}

static int emit_gap(struct tracked_process *process, struct event_gap gap)
{
	struct event event = process_event(process, EVENT_GAP, process->pid);

	event.gap = gap;
	return emit(process->context, &event);
}

int certainty_lose(struct tracked_process *process, uint64_t start, uint64_t end,
		   struct event_gap gap)
{
	struct mm_state *mm = process->mm;

	mm_end_audit(mm);
	if (!dirty_any(&mm->dirty) && !process_is_polled(process))
		mm->known_until = MAX(mm->known_until, gap.since);

	int r = process->modelled->memory->uncertain ? 0 : emit_gap(process, gap);
	return r < 0 ? r : certainty_note(process, start, end, gap.until);
}

int certainty_lose_now(struct tracked_process *process, uint64_t start, uint64_t end)
{
	uint64_t now = process->context->now;

	return certainty_lose(process, start, end,
			      (struct event_gap){ now, now, .cause = GAP_UNTRACED });
}

int certainty_contradict(struct tracked_process *process)
{
	struct event_gap gap = {
		.since = MAX(process->mm->agreed_at, process->mm->known_until),
		.until = process->context->now,
		.cause = GAP_UNTRACED,
	};

	process->context->size_mismatches += process_is_exact(process);
	return certainty_lose(process, 0, ADDRESS_END, gap);
}

int certainty_before_change(struct tracked_process *process)
{
	struct mm_state *mm = process->mm;
	uint64_t audit_at = mm->audit_at;

	if (!audit_at || process->context->now < audit_at)
		return 0;
	mm->audit_at = 0;
	mm->auditing = !dirty_any(&mm->dirty) && !process->modelled->memory->uncertain;
	return dirty_add(&mm->dirty, 0, ADDRESS_END, audit_at);
}

uint64_t certainty_modelled_bytes(const struct tracked_process *process)
{
	const struct region *vsyscall = &process->context->layout.vsyscall;
	uint64_t bytes = space_total_bytes(process_space(process));

	return process->mm->has_vsyscall ? bytes - (vsyscall->end - vsyscall->start) : bytes;
}

int certainty_check_size(struct tracked_process *process, uint64_t total_pages, uint64_t held_bytes)
{
	if (!process_is_exact(process))
		return 0;
	if (certainty_modelled_bytes(process) + held_bytes !=
	    total_pages * process->context->layout.page_size)
		return certainty_contradict(process);
	process->mm->agreed_at = process->context->now;
	return 0;
}
