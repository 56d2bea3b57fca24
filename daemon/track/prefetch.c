#include "track/prefetch.h"

#include "track/mapped-files.h"

/* After so many execs in one pass, most are about to end. The rest are read a pass later. */
#define CROWD_OF_EXECS 4
#define YOUTH (80 * MSEC)

struct prefetch_pass {
	ARRAY(struct record) forks, others;
	struct idmap exits, execs; /* By tid: the time of the first exit, and of the last exec. */
};

static void pass_done(struct prefetch_pass *pass)
{
	free(pass->forks.items);
	free(pass->others.items);
	idmap_done(&pass->exits);
	idmap_done(&pass->execs);
}

void prefetch_done(struct prefetch *prefetch)
{
	idmap_done(&prefetch->children);
	idmap_done(&prefetch->execs.pending);
	free(prefetch->young.items);
}

static bool is_of_interest(const struct cursor *records)
{
	struct perf_event_header header = record_peek(records);

	switch (header.type) {
	case PERF_RECORD_MMAP2:
		return !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
	case PERF_RECORD_COMM:
		return header.misc & PERF_RECORD_MISC_COMM_EXEC;
	default:
		return header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT;
	}
}

static int note_exit(struct prefetch *prefetch, struct prefetch_pass *pass,
		     const struct record *record)
{
	uint64_t first = idmap_get_number(&pass->exits, record->tid);
	struct tracked_process *process = process_find(prefetch->discovery->table, record->tid);

	/* A snapshot would find nothing. If the process goes on after all, its activity asks. */
	if (process && process->modelled->threads.n == 1 && !process->unwatched)
		process->facts_due = NEVER;

	return idmap_put_number(&pass->exits, record->tid,
				first ? MIN(first, record->time) : record->time);
}

static int note_latest(struct idmap *times, const struct record *record)
{
	return idmap_put_number(times, record->pid,
				MAX(record->time, idmap_get_number(times, record->pid)));
}

static int note_other(struct prefetch *prefetch, struct prefetch_pass *pass,
		      const struct record *record)
{
	if (record->type == RECORD_EXEC && (note_latest(&pass->execs, record) < 0 ||
					    note_latest(&prefetch->execs.pending, record) < 0))
		return -ENOMEM;
	return array_push(&pass->others, *record);
}

/* When the program that made @record ended, if that was by an exit in these chunks; else 0. */
static uint64_t exit_time(const struct prefetch_pass *pass, const struct record *record)
{
	uint64_t exited_at = idmap_get_number(&pass->exits, record->pid);

	return exited_at > record->time &&
			       idmap_get_number(&pass->execs, record->pid) <= record->time
		       ? exited_at
		       : 0;
}

static int gather(struct prefetch *prefetch, const struct chunk *chunk, struct prefetch_pass *pass)
{
	struct cursor records = cursor_over(chunk->words, chunk->size);
	struct record record;
	int r = 0;

	while (r == 0 && cursor_left(&records)) {
		__builtin_prefetch(records.at + CHUNK_PREFETCH_DISTANCE);
		if (!is_of_interest(&records))
			record_skip(&records);
		else if (!record_decode(&records, &prefetch->discovery->attach->sources, &record) ||
			 !record.pid)
			continue;
		else if (record.type == RECORD_EXIT)
			r = note_exit(prefetch, pass, &record);
		else if (record.type == RECORD_FORK && record.fork.pid != record.pid)
			r = array_push(&pass->forks, record);
		else if (record.type == RECORD_EXEC || record.type == RECORD_MAP)
			r = note_other(prefetch, pass, &record);
	}
	return r;
}

static bool sees_outsiders(const struct prefetch *prefetch)
{
	return discovery_follows_lineage(prefetch->discovery) &&
	       !prefetch->discovery->attach->plan.per_task;
}

static bool will_belong(struct prefetch *prefetch, uint32_t pid)
{
	return !sees_outsiders(prefetch) || process_find(prefetch->discovery->table, pid) ||
	       pid == prefetch->discovery->command_pid ||
	       discovery_has_invited(prefetch->discovery, pid) ||
	       idmap_get(&prefetch->children, pid);
}

static int compare_times(const void *a, const void *b)
{
	uint64_t x = ((const struct record *)a)->time, y = ((const struct record *)b)->time;

	return COMPARE(x, y);
}

static int note_children(struct prefetch *prefetch, struct prefetch_pass *pass)
{
	array_sort(&pass->forks, compare_times);
	for (size_t i = 0; i < pass->forks.n; i++) {
		const struct record *fork = &pass->forks.items[i];

		if (!prefetch->discovery->attach->plan.no_children &&
		    !idmap_get(&pass->exits, fork->fork.pid) &&
		    call_service(prefetch->discovery->context->services, expect_child, fork->pid,
				 fork->fork.pid, fork->time) < 0)
			return -ENOMEM;
		if (sees_outsiders(prefetch) && will_belong(prefetch, fork->pid) &&
		    idmap_put_number(&prefetch->children, fork->fork.pid, 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int ask_for_cgroup(struct prefetch *prefetch, const struct prefetch_pass *pass, uint32_t pid)
{
	if (idmap_get(&pass->exits, pid) ||
	    !snapshot_requests_have_room(prefetch->discovery->requests) || !prefetch->reads_cgroups)
		return 0;
	return snapshot_request_start(prefetch->discovery->requests, pid,
				      READ_USAGE | READ_CGROUP | READ_INNER_PID, 0);
}

static int ask_early(struct prefetch *prefetch, const struct prefetch_pass *pass,
		     const struct record *record)
{
	_cleanup_(file_unrefp) struct file *file = NULL;

	if (!will_belong(prefetch, record->pid))
		return 0;
	if (record->type == RECORD_MAP)
		return mapped_file_request(prefetch->discovery->context, &record->map.region,
					   (struct mapped_file){
						   .time = record->time,
						   .generation = record->map.generation,
						   .exited_at = exit_time(pass, record),
						   .pid = record->pid,
						   .tid = record->tid,
					   },
					   &file);
	if (!prefetch->reads_cgroups)
		return 0;
	if (pass->execs.n >= CROWD_OF_EXECS && !idmap_get(&pass->exits, record->pid)) {
		if (prefetch->young.n == 0)
			prefetch->young_until = real_time(prefetch->discovery->context) + YOUTH;
		return array_push(&prefetch->young, record->pid);
	}
	return ask_for_cgroup(prefetch, pass, record->pid);
}

static int ask_about_young(struct prefetch *prefetch, const struct prefetch_pass *pass)
{
	int r = 0;

	if (prefetch->young.n == 0 ||
	    real_time(prefetch->discovery->context) < prefetch->young_until)
		return 0;
	for (size_t i = 0; r == 0 && i < prefetch->young.n; i++)
		r = ask_for_cgroup(prefetch, pass, prefetch->young.items[i]);
	prefetch->young.n = 0;
	return r;
}

int prefetch_run(struct prefetch *prefetch, const struct chunk *chunks, uint64_t until)
{
	_cleanup_(pass_done) struct prefetch_pass pass = { 0 };
	const struct ring *rings = prefetch->discovery->attach->rings.items;
	const struct track_context *context = prefetch->discovery->context;
	int r = chunks ? known_execs_renew(&prefetch->execs, context->now, until) : 0;

	for (const struct chunk *chunk = chunks; r == 0 && chunk; chunk = chunk->next)
		if (!rings[chunk->ring].holds_samples)
			r = gather(prefetch, chunk, &pass);
	for (const struct chunk *chunk = chunks; r == 0 && chunk; chunk = chunk->next)
		if (rings[chunk->ring].holds_samples)
			r = early_stacks_show(context, &prefetch->discovery->attach->sources,
					      &prefetch->execs, chunk);
	if (r == 0)
		r = note_children(prefetch, &pass);
	if (r == 0)
		r = ask_about_young(prefetch, &pass);
	if (pass.others.n == 0)
		return r;

	call_service(context->services, batch_files, true);
	for (size_t i = 0; r == 0 && i < pass.others.n; i++)
		r = ask_early(prefetch, &pass, &pass.others.items[i]);
	call_service(context->services, batch_files, false);
	return r;
}
