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

static const char *parent_of(struct report *report, const struct process_stats *stats)
{
	if (stats->parent_comm)
		return report_keep(report, "%s (%u)", stats->parent_comm->bytes, stats->ppid);
	return stats->ppid ? report_keep(report, "pid %u", stats->ppid) : NULL;
}

static const char *detail_of(struct report *report, const struct process_stats *stats)
{
	const struct pod *pod = &stats->pod;
	struct slice unit = cgroup_unit(stats->cgroup);

	if (pod->namespace_name && pod->name)
		return report_keep(report, "pid %u, %s/%s%s%s", stats->pid,
				   pod->namespace_name->bytes, pod->name->bytes,
				   pod->container ? ", " : "",
				   pod->container ? pod->container->bytes : "");
	return report_keep(report, "pid %u%s%.*s", stats->pid, unit.size ? ", " : "",
			   (int)unit.size, unit.size ? unit.bytes : "");
}

static int add_process(struct report *report, const struct process_stats *stats)
{
	return array_push(
		&report->entities,
		(struct report_entity){
			.name = report_keep(report, "%s", stats->comm ? stats->comm->bytes : "?"),
			.detail = detail_of(report, stats),
			.id = report_keep(report, "%s", stats->id.text),
			.since = stats->since,
			.until = stats->until,
			.pid = stats->pid,
			.started = stats->started,
			.parent = parent_of(report, stats),
		});
}

static int add_group(struct report *report, const char *name, uint64_t n, const char *adjective)
{
	bool is_part = report->entities.n > 0;

	return array_push(&report->entities,
			  (struct report_entity){
				  .name = report_keep(report, "%s", name),
				  .detail = report_keep(report, "%" PRIu64 " %sprocess%s", n,
							adjective, n == 1 ? "" : "es"),
				  .is_group = is_part,
			  });
}

/* An entity has a point in each slice of its life, and one or two around that. */
static uint32_t slices_with_room(const struct report *report, uint64_t since, uint64_t until)
{
	double lifetimes = 0, span = (double)MAX(saturating_sub(until, since), 1);

	for (size_t i = 0; i < report->entities.n; i++) {
		const struct report_entity *entity = &report->entities.items[i];

		lifetimes +=
			(double)saturating_sub(entity->until ?: until, MAX(entity->since, since)) /
			span;
	}
	double room = (double)(REPORT_POINTS_MAX - 3 * report->entities.n) / MAX(lifetimes, 1);
	return (uint32_t)CLAMP(room, 1, SLICES_WANTED);
}

static uint32_t group_of(const struct entities *entities, const struct text *comm)
{
	const struct prescan *prescan = entities->prescan;
	uint32_t entity = find(&entities->by_comm, hash_comm(comm));

	return entity > prescan->processes.n
		       ? entity
		       : (uint32_t)(1 + prescan->processes.n + prescan->groups.n);
}

int entities_describe(const struct entities *entities, struct report *report)
{
	const struct prescan *prescan = entities->prescan;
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
	for (size_t i = 0; r == 0 && i < prescan->minors.n; i++) {
		const struct minor_process *minor = &prescan->minors.items[i];

		r = array_push(
			&report->members,
			(struct report_member){ minor->pid, group_of(entities, minor->comm) });
	}
	report->n_members = prescan->rest.n_processes;
	report_set_window(report, prescan->since, prescan->until.wall,
			  slices_with_room(report, prescan->since, prescan->until.wall));
	return r;
}

uint64_t entity_baseline_tag(const struct entities *entities, const struct process_id *id,
			     const struct text *comm)
{
	uint32_t entity = find(&entities->by_id, hash_id(id));

	return entity ? report_tag(entity, 0)
		      : report_tag(find(&entities->by_comm, hash_comm(comm)), REPORT_NAMESAKE);
}

uint32_t entity_of(const struct entities *entities, const struct process_id *id,
		   const struct text *comm)
{
	uint32_t entity = find(&entities->by_id, hash_id(id));

	return entity || !entities->prescan->rest.n_processes ? entity : group_of(entities, comm);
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
