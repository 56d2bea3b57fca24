#include "service/growth-watch.h"

/* A rate is that of the second half of this. */
#define MEMORY (20 * MINUTE)

struct watched_process {
	uint64_t memory_serial, usage_at;
	struct memory_trends trends;
};

static void watched_free(struct watched_process *watched)
{
	if (watched)
		memory_trends_done(&watched->trends);
	free(watched);
}

void growth_watch_done(struct growth_watch *watch)
{
	struct watched_process *watched;

	IDMAP_FOREACH(&watch->by_pid, watched)
		watched_free(watched);
	idmap_done(&watch->by_pid);
}

static void rank(struct growth_watch *watch, struct growth_leader carried)
{
	for (size_t i = 0; i < GROWTH_LEADERS_MAX; i++) {
		struct growth_leader displaced = watch->leaders[i];

		if (carried.bytes_per_second <= displaced.bytes_per_second)
			continue;
		watch->leaders[i] = carried;
		carried = displaced;
	}
}

static void take_process(struct growth_watch *watch, struct watched_process *watched,
			 const struct process *process, uint64_t now)
{
	const struct trend empty = { .pause = GROWTH_WATCH_PAUSE };

	if (watched->memory_serial != process->memory->serial) {
		memory_trends_done(&watched->trends);
		watched->trends = (struct memory_trends){ empty, empty, empty, empty, empty };
	}
	watched->memory_serial = process->memory->serial;
	if (watched->usage_at != process->usage_at &&
	    memory_trends_add_usage(&watched->trends, process, process->usage_at) == 0)
		memory_trends_add_mappings(&watched->trends, process, process->usage_at);
	watched->usage_at = process->usage_at;
	memory_trends_forget_before(&watched->trends, saturating_sub(now, MEMORY));
	if (watched->trends.resident.points.n < 2)
		return;

	struct memory_rates rates = memory_trends_rates(&watched->trends, now, false);
	rank(watch, (struct growth_leader){ process, rates.resident,
					    outlook_of(process, 0, &rates).memory });
}

void growth_watch_update(struct growth_watch *watch, const struct model *model, uint64_t now)
{
	struct growth_watch fresh = { 0 };
	const struct process *process;

	IDMAP_FOREACH(&model->processes, process) {
		if (now - process->usage_at > MEMORY || !process->usage.resident_bytes)
			continue;

		struct watched_process *watched =
			idmap_remove(&watch->by_pid, process->pid) ?: calloc(1, sizeof(*watched));
		if (watched && idmap_put(&fresh.by_pid, process->pid, watched) == 0)
			take_process(&fresh, watched, process, now);
		else
			watched_free(watched);
	}
	growth_watch_done(watch);
	*watch = fresh;
}
