#include "track/schedule.h"

/* After reading a process's maps, the next reading waits so many times as long as that took. */
#define COST_FACTOR 10
#define REST_MAX SECOND
/* Polling never ends, and comparing costs as much again. This keeps both under 5% of a core. */
#define POLL_COST_FACTOR 64
#define POLL_REST_MAX (5 * SECOND)

#define RETRY_PAUSE_MIN (10 * MSEC)
#define RETRY_PAUSE_MAX (640 * MSEC)
#define RETRIES_MAX 32
#define POLL_PAUSE_MIN (200 * MSEC)
#define POLL_BACKOFF_MAX 16
#define AUDIT_PAUSE (10 * MINUTE)
#define FACTS_PAUSE_MIN SECOND
/* The idle processes of a host together get one reading in this time. */
#define IDLE_FACTS_PACE (5 * SECOND)

static uint64_t poll_pause(const struct process_table *table)
{
	return pause_for_crowd(table, POLL_PAUSE_MIN, 2 * MSEC);
}

void schedule_maps(struct tracked_process *process, uint64_t when)
{
	struct mm_state *mm = process->mm;

	mm->snapshot_due = MIN(mm->snapshot_due, MAX(when, mm->rests_until));
	process->table->next_due = MIN(process->table->next_due, mm->snapshot_due);
}

void schedule_facts(struct tracked_process *process, uint64_t when, unsigned wanted)
{
	process->wanted |= wanted;
	process->facts_due = MIN(process->facts_due, when);
	process->table->next_due = MIN(process->table->next_due, process->facts_due);
}

void schedule_activity(struct tracked_process *process, bool has_mapped)
{
	struct mm_state *mm = process->mm;

	schedule_facts(process,
		       MAX(process->facts_read_at, process->modelled->since) +
			       pause_for_crowd(process->table, FACTS_PAUSE_MIN, 10 * MSEC),
		       0);
	if (!process_is_polled(process)) {
		if (has_mapped)
			schedule_maps(process, process->context->now + AUDIT_PAUSE);
		return;
	}
	if (has_mapped)
		mm->snapshot_pause = 0;
	schedule_maps(process, MAX(mm->read_at, mm->since) +
				       poll_pause(process->table) * (has_mapped ? 1 : 4));
}

void schedule_after_maps(struct tracked_process *process, const struct proc_snapshot *snapshot,
			 bool has_changed)
{
	struct mm_state *mm = process->mm;
	uint64_t least = poll_pause(process->table), most = POLL_BACKOFF_MAX * least;
	bool may_succeed = snapshot->maps_result != -EACCES && snapshot->maps_result != -EPERM;
	bool is_in_doubt = mm_is_in_doubt(mm);
	uint64_t cost = snapshot->until - snapshot->since;

	mm->read_at = snapshot->until;
	mm->rests_until = snapshot->until + (process_is_polled(process) && !is_in_doubt
						     ? MIN(POLL_COST_FACTOR * cost, POLL_REST_MAX)
						     : MIN(COST_FACTOR * cost, REST_MAX));
	if (is_in_doubt && may_succeed && mm->retries < RETRIES_MAX) {
		least = RETRY_PAUSE_MIN;
		most = RETRY_PAUSE_MAX;
		has_changed = mm->retries++ == 0;
	} else if (!is_in_doubt) {
		mm->retries = 0;
		if (process_is_exact(process))
			return;
	}
	mm->snapshot_pause = has_changed ? least : CLAMP(2 * mm->snapshot_pause, least, most);
	schedule_maps(process, snapshot->until + mm->snapshot_pause);
}

void schedule_after_facts(struct tracked_process *process, const struct proc_snapshot *snapshot)
{
	uint64_t pause = FACTS_PAUSE_MIN;

	if (!process->unwatched)
		pause += (process->table->by_pid.n - 1) * IDLE_FACTS_PACE;
	process->facts_read_at = snapshot->until;
	schedule_facts(process, snapshot->until + (snapshot->result < 0 ? RETRY_PAUSE_MAX : pause),
		       0);
}
