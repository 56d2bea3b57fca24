#include "service/budget.h"

/* A burst may use the budget of this long. */
#define BURST (10 * SECOND)
/* What a level has achieved shows only after this long. */
#define SETTLING (2 * SECOND)
/* How long usage must stay low before a level is regained. It doubles with each relapse. */
#define CALM (5 * SECOND)
#define RELAPSES_MAX 7
/* A level that has held for this long has not failed. */
#define PROBATION MINUTE

struct settings budget_apply(const struct settings *wanted, enum budget_level level)
{
	struct settings settings = *wanted;
	unsigned divisor = level == BUDGET_FULL ? 1 : level == BUDGET_QUARTER ? 4 : 16;

	if (settings.frequency)
		settings.frequency = MAX(settings.frequency / divisor, 1);
	settings.fault_period *= divisor;
	if (level >= BUDGET_SIXTEENTH)
		settings.map_stacks_size = 0;
	if (level >= BUDGET_POLLING)
		settings.unmaps = OPTION_UNMAPS_POLL;
	return settings;
}

static bool levels_differ(const struct settings *wanted, int a, int b)
{
	struct settings x = budget_apply(wanted, a), y = budget_apply(wanted, b);

	return x.frequency != y.frequency || x.fault_period != y.fault_period ||
	       x.map_stacks_size != y.map_stacks_size || x.unmaps != y.unmaps;
}

/* Moves to the first of the next levels that make a difference, if there are any. */
static bool shift(struct budget *budget, const struct settings *wanted, int direction, int last)
{
	int level = (int)budget->level;

	while (!levels_differ(wanted, (int)budget->level, level)) {
		level += direction;
		if (level < BUDGET_FULL || level > last)
			return false;
	}
	while (level > BUDGET_FULL && !levels_differ(wanted, level, level - 1))
		level--;
	budget->level = (enum budget_level)level;
	budget->recovering = direction < 0;
	budget->changed_at = budget->calm_since = budget->measured_at;
	return true;
}

bool budget_update(struct budget *budget, const struct settings *wanted, uint64_t now,
		   struct cpu_times times)
{
	double allowed = wanted->budget_cores, burst = allowed * BURST;
	double elapsed = (double)(now - budget->measured_at);
	double used = (double)saturating_sub(times.total, budget->times.total);
	double on_events = (double)saturating_sub(times.on_events, budget->times.on_events);
	bool first = budget->measured_at == 0;

	budget->measured_at = now;
	budget->times = times;
	if (first)
		return false;

	budget->cores = used / elapsed;
	budget->debt = CLAMP(budget->debt + used - allowed * elapsed, 0, burst);
	if (budget->recovering && now - budget->changed_at > PROBATION) {
		budget->recovering = false;
		budget->relapses = 0;
	}
	if (budget->cores > allowed / 2)
		budget->calm_since = now;

	if (budget->debt >= burst && now - budget->changed_at >= SETTLING) {
		/* Exactness is not given up where that cannot help, as while symbols are stored. */
		int last = on_events > allowed * elapsed / 2 ? BUDGET_POLLING : BUDGET_SIXTEENTH;

		if (budget->recovering)
			budget->relapses = MIN(budget->relapses + 1, RELAPSES_MAX);
		budget->recovering = false;
		return shift(budget, wanted, +1, last);
	}
	return now - budget->calm_since >= CALM << budget->relapses &&
	       shift(budget, wanted, -1, BUDGET_POLLING);
}
