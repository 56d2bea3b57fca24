#include "heap/cost.h"

#include "base/clock.h"
#include "base/macro.h"

#define CHECK_PAUSE SECOND
#define PATIENCE (4 * SECOND)

/* A process that mostly sleeps is not held up, whatever share of its little CPU time this takes. */
#define HARMLESS_CORES 0.05

bool heap_cost_is_due(const struct heap_cost *cost, uint64_t now)
{
	return (!cost->checked_at || cost->time > cost->time_at_check || cost->excessive_since) &&
	       now >= cost->checked_at + CHECK_PAUSE;
}

bool heap_cost_check(struct heap_cost *cost, uint64_t now, uint64_t cpu_time, double limit)
{
	uint64_t spent = cost->time - cost->time_at_check;
	uint64_t used = MAX(saturating_sub(cpu_time, cost->cpu_time_at_check), spent);
	bool is_excessive = false;

	if (cost->checked_at) {
		cost->share = used ? (double)spent / (double)used : 0;
		is_excessive = limit > 0 && cost->share > limit &&
			       (double)spent > HARMLESS_CORES * (double)(now - cost->checked_at);
	}
	cost->excessive_since = is_excessive ? cost->excessive_since ?: cost->checked_at : 0;
	cost->checked_at = now;
	cost->time_at_check = cost->time;
	cost->cpu_time_at_check = cpu_time;
	return is_excessive && now - cost->excessive_since >= PATIENCE;
}
