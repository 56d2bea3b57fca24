#include "answers/outlook.h"

#include <errno.h>

#include "base/clock.h"

/* How long the kernel may go on dropping and rereading files before it kills. */
#define THRASHING_MAX (10 * MINUTE)
#define FORECAST_MAX (3650 * DAY)

void memory_trends_done(struct memory_trends *trends)
{
	trend_done(&trends->resident);
	trend_done(&trends->held);
	trend_done(&trends->mapped);
	trend_done(&trends->mappings);
	trend_done(&trends->others);
	trends->below_limit_at = trends->at_limit_since = 0;
}

int memory_trends_add_usage(struct memory_trends *trends, const struct process *process,
			    uint64_t time)
{
	/* On older kernels, the reading at an exit repeats the one before. */
	if (!process->usage.resident_bytes ||
	    (process->usage.is_final && trends->resident.points.n &&
	     trends->resident.points.items[trends->resident.points.n - 1].value ==
		     process->usage.resident_bytes))
		return 0;

	const struct outlook outlook = outlook_of(process, 0, &(struct memory_rates){ 0 });
	trends->at_limit_since =
		limit_is_reached(&outlook.cgroup) ? trends->at_limit_since ?: time : 0;
	if (!trends->at_limit_since)
		trends->below_limit_at = time;
	if (outlook.cgroup.kind &&
	    trend_add(&trends->others, time, process->limits.others_bytes) < 0)
		return -ENOMEM;
	return trend_add(&trends->resident, time, process->usage.resident_bytes)
		       ?: trend_add(&trends->held, time, usage_held_bytes(&process->usage));
}

int memory_trends_add_mappings(struct memory_trends *trends, const struct process *process,
			       uint64_t time)
{
	const struct space *space = &process->memory->space;

	return trend_add(&trends->mapped, time, space_total_bytes(space))
		       ?: trend_add(&trends->mappings, time, space->n_lines);
}

void memory_trends_forget_before(struct memory_trends *trends, uint64_t time)
{
	trend_forget_before(&trends->resident, time);
	trend_forget_before(&trends->held, time);
	trend_forget_before(&trends->mapped, time);
	trend_forget_before(&trends->mappings, time);
	trend_forget_before(&trends->others, time);
}

struct memory_rates memory_trends_rates(const struct memory_trends *trends, uint64_t now,
					bool has_died)
{
	struct memory_rates rates;

	if (has_died && trends->at_limit_since && trends->below_limit_at &&
	    now - trends->at_limit_since < THRASHING_MAX) {
		/* The first reading at the limit may have come long after it got there. */
		bool has_enough =
			trends->below_limit_at > trends->resident.points.items[0].time + SECOND / 2;

		now = has_enough ? trends->below_limit_at : trends->at_limit_since;
	}
	rates.others = trend_rate(&trends->others, now, &rates.resident_span);
	rates.resident = trend_rate(&trends->resident, now, &rates.resident_span);
	rates.held = trend_rate(&trends->held, now, &rates.resident_span);
	rates.mapped = trend_rate(&trends->mapped, now, &rates.mapped_span);
	rates.mappings = trend_rate(&trends->mappings, now, &rates.mapped_span);
	return rates;
}

static struct limit_outlook approach(enum limit kind, uint64_t value, uint64_t used, double rate)
{
	double left = rate > 0 ? (double)saturating_sub(value, used) / rate * SECOND
			       : (double)FORECAST_MAX;

	if (value == 0)
		return (struct limit_outlook){ LIMIT_UNKNOWN };
	return (struct limit_outlook){ kind, value, used,
				       left < (double)FORECAST_MAX ? MAX((uint64_t)left, 1) : 0 };
}

static bool is_nearer(const struct limit_outlook *a, const struct limit_outlook *b)
{
	if (!a->kind || !b->kind)
		return a->kind;
	if (a->time_left != b->time_left)
		return a->time_left && (!b->time_left || a->time_left < b->time_left);
	return saturating_sub(a->value, a->used) < saturating_sub(b->value, b->used);
}

struct outlook outlook_of(const struct process *process, uint64_t max_map_count,
			  const struct memory_rates *rates)
{
	const struct event_limits *limits = &process->limits;
	const struct space *space = &process->memory->space;
	/* The others are read along with the process, so only while that changes. */
	double filling = rates->held > 0 ? rates->held + MAX(rates->others, 0) : 0;
	struct outlook outlook = {
		.cgroup =
			approach(LIMIT_CGROUP, limits->cgroup_bytes,
				 limits->others_bytes + usage_held_bytes(&process->usage), filling),
		.address_space = approach(LIMIT_ADDRESS_SPACE, limits->address_space_bytes,
					  space_total_bytes(space), rates->mapped),
		.map_count =
			approach(LIMIT_MAP_COUNT, max_map_count, space->n_lines, rates->mappings),
	};

	outlook.memory = is_nearer(&outlook.address_space, &outlook.cgroup) ? outlook.address_space
									    : outlook.cgroup;
	return outlook;
}
