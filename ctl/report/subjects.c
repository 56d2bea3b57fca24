#include "report/subjects.h"

#include <inttypes.h>
#include <string.h>

#include "replay/cgroup.h"

#define SLICES_WANTED 768

_Static_assert(SLICES_WANTED <= REPORT_SLICES_MAX &&
		       CENSUS_PROCESSES_MAX + CENSUS_GROUPS_MAX + 2 <= REPORT_SUBJECTS_MAX,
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

int subjects_index(struct subjects *subjects, const struct census *census)
{
	size_t n = census->processes.n;
	int r = 0;

	subjects->census = census;
	/* Backwards, so that a name stands for the most important of its processes. */
	for (size_t i = n; r == 0 && i > 0; i--) {
		const struct tally *process = census->processes.items[i - 1];

		r = idmap_put_number(&subjects->by_id, hash_id(&process->id), i);
		if (r == 0)
			r = idmap_put_number(&subjects->by_comm, hash_comm(process->comm), i);
	}
	for (size_t i = 0; r == 0 && i < census->groups.n; i++)
		r = idmap_put_number(&subjects->by_comm, hash_comm(census->groups.items[i]->comm),
				     1 + n + i);
	return r;
}

static int add_process(struct report *report, const struct tally *tally)
{
	struct slice unit = cgroup_unit(tally->cgroup);

	return array_push(
		&report->subjects,
		(struct report_subject){
			.name = report_keep(report, "%s", tally->comm ? tally->comm->bytes : "?"),
			.detail = report_keep(report, "pid %u%s%.*s", tally->pid,
					      unit.size ? ", " : "", (int)unit.size,
					      unit.size ? unit.bytes : ""),
			.since = tally->since,
			.until = tally->until,
		});
}

static int add_group(struct report *report, const char *name, uint64_t n, const char *adjective)
{
	return array_push(&report->subjects,
			  (struct report_subject){
				  .name = report_keep(report, "%s", name),
				  .detail = report_keep(report, "%" PRIu64 " %sprocess%s", n,
							adjective, n == 1 ? "" : "es"),
			  });
}

/* A subject has a point in each slice of its life, and one or two around that. */
static uint32_t slices_with_room(const struct report *report)
{
	double lives = 0, span = (double)MAX(report->until - report->since, 1);

	for (size_t i = 0; i < report->subjects.n; i++) {
		const struct report_subject *subject = &report->subjects.items[i];
		uint64_t until = subject->until ? subject->until : report->until;

		lives += (double)saturating_sub(until, MAX(subject->since, report->since)) / span;
	}
	double room = (double)(REPORT_POINTS_MAX - 3 * report->subjects.n) / MAX(lives, 1);
	return (uint32_t)MIN(room, SLICES_WANTED);
}

int subjects_describe(const struct census *census, struct report *report)
{
	uint64_t ungrouped = census->rest.n_processes;
	int r = add_group(report, "All processes", census->all.n_processes, "");

	for (size_t i = 0; r == 0 && i < census->processes.n; i++)
		r = add_process(report, census->processes.items[i]);
	for (size_t i = 0; r == 0 && i < census->groups.n; i++) {
		const struct tally *group = census->groups.items[i];

		ungrouped -= group->n_processes;
		r = add_group(report, group->comm->bytes, group->n_processes, "minor ");
	}
	if (r == 0 && census->rest.n_processes)
		r = add_group(report, "Other processes", ungrouped, "ungrouped ");
	report->n_slices = slices_with_room(report);
	return r;
}

uint32_t subject_like(const struct subjects *subjects, const struct process_id *id,
		      const struct text *comm)
{
	uint32_t subject = find(&subjects->by_id, hash_id(id));

	return subject ? subject : find(&subjects->by_comm, hash_comm(comm));
}

uint32_t subject_of(const struct subjects *subjects, const struct process_id *id,
		    const struct text *comm)
{
	const struct census *census = subjects->census;
	uint32_t subject = find(&subjects->by_id, hash_id(id));

	if (subject || !census->rest.n_processes)
		return subject;
	subject = find(&subjects->by_comm, hash_comm(comm));
	if (subject > census->processes.n)
		return subject;
	return (uint32_t)(1 + census->processes.n + census->groups.n);
}

void subjects_done(struct subjects *subjects)
{
	idmap_done(&subjects->by_id);
	idmap_done(&subjects->by_comm);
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
