#include "report/entities.h"

#include <inttypes.h>
#include <string.h>

#include "replay/cgroup.h"

#define SLICES_WANTED 768

_Static_assert(SLICES_WANTED <= REPORT_SLICES_MAX &&
		       PRESCAN_PROCESSES_MAX + PRESCAN_GROUPS_MAX + 2 <= REPORT_ENTITIES_MAX,
	       "more than a page has room for");

static uint64_t hash_id(const struct process_id *id)
{
	return hash_bytes(id->text, strlen(id->text), 0);
}

static uint64_t hash_comm(const struct text *comm)
{
	return comm ? hash_bytes(comm->bytes, comm->size, 0) : 0;
}

static uint32_t find(const struct idmap *map, uint64_t key)
{
	return (uint32_t)idmap_get_number(map, key);
}

int entities_index(struct entities *entities, const struct prescan *prescan)
{
	size_t n = prescan->processes.n;
	int r = 0;

	entities->prescan = prescan;
	/* Backwards, so that a name stands for the most important of its processes. */
	for (size_t i = n; r == 0 && i > 0; i--) {
		const struct process_stats *process = prescan->processes.items[i - 1];

		r = idmap_put_number(&entities->by_id, hash_id(&process->id), i);
		if (r == 0)
			r = idmap_put_number(&entities->by_comm, hash_comm(process->comm), i);
	}
	for (size_t i = 0; r == 0 && i < prescan->groups.n; i++)
		r = idmap_put_number(&entities->by_comm, hash_comm(prescan->groups.items[i]->comm),
				     1 + n + i);
	return r;
}

static int add_process(struct report *report, const struct process_stats *stats)
{
	struct slice unit = cgroup_unit(stats->cgroup);

	return array_push(
		&report->entities,
		(struct report_entity){
			.name = report_keep(report, "%s", stats->comm ? stats->comm->bytes : "?"),
			.detail = report_keep(report, "pid %u%s%.*s", stats->pid,
					      unit.size ? ", " : "", (int)unit.size,
					      unit.size ? unit.bytes : ""),
			.since = stats->since,
			.until = stats->until,
		});
}

static int add_group(struct report *report, const char *name, uint64_t n, const char *adjective)
{
	return array_push(&report->entities,
			  (struct report_entity){
				  .name = report_keep(report, "%s", name),
				  .detail = report_keep(report, "%" PRIu64 " %sprocess%s", n,
							adjective, n == 1 ? "" : "es"),
			  });
}

/* An entity has a point in each slice of its life, and one or two around that. */
static uint32_t slices_with_room(const struct report *report)
{
	double lifetimes = 0, span = (double)MAX(report->until - report->since, 1);

	for (size_t i = 0; i < report->entities.n; i++) {
		const struct report_entity *entity = &report->entities.items[i];
		uint64_t until = entity->until ? entity->until : report->until;

		lifetimes +=
			(double)saturating_sub(until, MAX(entity->since, report->since)) / span;
	}
	double room = (double)(REPORT_POINTS_MAX - 3 * report->entities.n) / MAX(lifetimes, 1);
	return (uint32_t)MIN(room, SLICES_WANTED);
}

int entities_describe(const struct prescan *prescan, struct report *report)
{
	uint64_t ungrouped = prescan->rest.n_processes;
	int r = add_group(report, "All processes", prescan->all.n_processes, "");

	for (size_t i = 0; r == 0 && i < prescan->processes.n; i++)
		r = add_process(report, prescan->processes.items[i]);
	for (size_t i = 0; r == 0 && i < prescan->groups.n; i++) {
		const struct process_stats *group = prescan->groups.items[i];

		ungrouped -= group->n_processes;
		r = add_group(report, group->comm->bytes, group->n_processes, "minor ");
	}
	if (r == 0 && prescan->rest.n_processes)
		r = add_group(report, "Other processes", ungrouped, "ungrouped ");
	report->n_slices = slices_with_room(report);
	return r;
}

uint32_t entity_like(const struct entities *entities, const struct process_id *id,
		     const struct text *comm)
{
	uint32_t entity = find(&entities->by_id, hash_id(id));

	return entity ? entity : find(&entities->by_comm, hash_comm(comm));
}

uint32_t entity_of(const struct entities *entities, const struct process_id *id,
		   const struct text *comm)
{
	const struct prescan *prescan = entities->prescan;
	uint32_t entity = find(&entities->by_id, hash_id(id));

	if (entity || !prescan->rest.n_processes)
		return entity;
	entity = find(&entities->by_comm, hash_comm(comm));
	if (entity > prescan->processes.n)
		return entity;
	return (uint32_t)(1 + prescan->processes.n + prescan->groups.n);
}

void entities_done(struct entities *entities)
{
	idmap_done(&entities->by_id);
	idmap_done(&entities->by_comm);
}

uint64_t fair_share(const uint64_t *demands, size_t n, uint64_t budget)
{
	uint64_t low = 1, high = budget;

	while (low < high) {
		uint64_t cap = high - (high - low) / 2, sum = 0;

		for (size_t i = 0; i < n; i++)
			sum += MIN(demands[i], cap);
		if (sum <= budget)
			low = cap;
		else
			high = cap - 1;
	}
	return low;
}
