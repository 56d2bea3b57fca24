#include "track/usage.h"

#include "track/schedule.h"

#define LIMITS_PAUSE (5 * SECOND)

/* The memory of a cgroup's other processes is logged again once it has moved by this part. */
#define OTHERS_PRECISION 64

/* A young process may yet set its own. */
bool usage_wants_limits(const struct tracked_process *process)
{
	uint64_t now = process->context->now;

	return now >= process->limits_read_at + MIN(LIMITS_PAUSE, (now - process->mm->since) / 4);
}

static int take_limits(struct tracked_process *process, const struct event_limits *limits)
{
	const struct event_limits *known = &process->modelled->limits;
	struct event event = process_event(process, EVENT_LIMITS, 0);
	uint64_t moved = MAX(known->others_bytes, limits->others_bytes) -
			 MIN(known->others_bytes, limits->others_bytes);

	process->limits_read_at = event.time;
	if (limits->cgroup_bytes == known->cgroup_bytes &&
	    limits->address_space_bytes == known->address_space_bytes &&
	    moved <= limits->cgroup_bytes / OTHERS_PRECISION)
		return 0;
	event.limits = *limits;
	return emit(process->context, &event);
}

static bool is_same_usage(const struct event_usage *a, const struct event_usage *b)
{
	return a->resident_bytes == b->resident_bytes && a->file_bytes == b->file_bytes &&
	       a->shared_bytes == b->shared_bytes && a->swap_bytes == b->swap_bytes &&
	       a->peak_bytes == b->peak_bytes;
}

int usage_take_snapshot(struct tracked_process *process, const struct proc_snapshot *snapshot)
{
	const struct event_usage *known = &process->modelled->usage;
	struct event event = process_event(process, EVENT_USAGE, 0);

	if (!snapshot->usage.resident_bytes || snapshot->since < process->mm->since_exec ||
	    known->is_final)
		return 0;
	int r = snapshot->has_limits && snapshot->since > process->moved_at
			? take_limits(process, &snapshot->limits)
			: 0;
	if (r < 0 || is_same_usage(known, &snapshot->usage))
		return r;

	/* Touching pages makes no record, so a change is the only sign that more may follow. */
	if (known->resident_bytes)
		schedule_activity(process, false);
	event.usage = snapshot->usage;
	return emit(process->context, &event);
}
