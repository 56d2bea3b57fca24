/*
 * A first pass over the records, as soon as they are drained and in no order. A process that lives
 * for a moment is gone by its turn, and so may be its files and its cgroup.
 */
#include <linux/perf_event.h>

#include "track/state.h"

/* After so many execs in one pass, most are about to end. The rest are looked at a pass later. */
#define CROWD_OF_EXECS 4
#define YOUTH (80 * MSEC)

struct scouting {
	ARRAY(struct record) forks, others;
	struct idmap exits, execs; /* By tid: the time of the first exit, and of the last exec. */
};

static void scouting_done(struct scouting *scouting)
{
	free(scouting->forks.items);
	free(scouting->others.items);
	idmap_done(&scouting->exits);
	idmap_done(&scouting->execs);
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

static int note_exit(struct tracker *tracker, struct scouting *scouting,
		     const struct record *record)
{
	uint64_t first = idmap_get_number(&scouting->exits, record->tid);
	struct watch *watch = watch_find(tracker, record->tid);

	/* A look would find nothing. Should the process go on after all, its activity asks again.
	 */
	if (watch && watch->process->threads.n == 1 && !watch->unwatched)
		watch->facts_due = NEVER;

	return idmap_put_number(&scouting->exits, record->tid,
				first ? MIN(first, record->time) : record->time);
}

static int note_other(struct scouting *scouting, const struct record *record)
{
	if (record->type == RECORD_EXEC &&
	    record->time > idmap_get_number(&scouting->execs, record->pid) &&
	    idmap_put_number(&scouting->execs, record->pid, record->time) < 0)
		return -ENOMEM;
	return array_push(&scouting->others, *record);
}

/* When the program that made @record ended, if that was by an exit in these chunks; else 0. */
static uint64_t exit_time(const struct scouting *scouting, const struct record *record)
{
	uint64_t exited_at = idmap_get_number(&scouting->exits, record->pid);

	return exited_at > record->time &&
			       idmap_get_number(&scouting->execs, record->pid) <= record->time
		       ? exited_at
		       : 0;
}

static int gather(struct tracker *tracker, const struct chunk *chunk, struct scouting *scouting)
{
	struct cursor records = cursor_over(chunk->words, chunk->size);
	struct record record;
	int r = 0;

	while (r == 0 && cursor_left(&records)) {
		__builtin_prefetch(records.at + CHUNK_PREFETCH_DISTANCE);
		if (!is_of_interest(&records))
			record_skip(&records);
		else if (!record_decode(&records, &tracker->setup.attach->sources, &record) ||
			 !record.pid)
			continue;
		else if (record.type == RECORD_EXIT)
			r = note_exit(tracker, scouting, &record);
		else if (record.type == RECORD_FORK && record.fork.pid != record.pid)
			r = array_push(&scouting->forks, record);
		else if (record.type == RECORD_EXEC || record.type == RECORD_MAP)
			r = note_other(scouting, &record);
	}
	return r;
}

static bool follows_lineage(const struct tracker *tracker)
{
	enum target_kind target = tracker->setup.options->target;

	return (target == TARGET_PIDS || target == TARGET_COMMAND) &&
	       !tracker->setup.attach->plan.per_task;
}

static bool will_belong(struct tracker *tracker, uint32_t pid)
{
	return !follows_lineage(tracker) || watch_find(tracker, pid) ||
	       pid == tracker->setup.command_pid || idmap_get(&tracker->invited, pid) ||
	       idmap_get(&tracker->kin, pid);
}

static int compare_times(const void *a, const void *b)
{
	uint64_t x = ((const struct record *)a)->time, y = ((const struct record *)b)->time;

	return COMPARE(x, y);
}

static int note_kin(struct tracker *tracker, struct scouting *scouting)
{
	if (!follows_lineage(tracker) || scouting->forks.n == 0)
		return 0;

	qsort(scouting->forks.items, scouting->forks.n, sizeof(struct record), compare_times);
	for (size_t i = 0; i < scouting->forks.n; i++) {
		const struct record *fork = &scouting->forks.items[i];

		if (will_belong(tracker, fork->pid) &&
		    idmap_put_number(&tracker->kin, fork->fork.pid, 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int ask_for_cgroup(struct tracker *tracker, const struct scouting *scouting, uint32_t pid)
{
	if (idmap_get(&scouting->exits, pid) || !inquiry_has_room(tracker) || tracker->finishing)
		return 0;
	return inquiry_ask(tracker, pid, LOOK_CGROUP | LOOK_INNER_PID, false, false);
}

static int ask_early(struct tracker *tracker, const struct scouting *scouting,
		     const struct record *record)
{
	_cleanup_(file_unrefp) struct file *file = NULL;

	if (!will_belong(tracker, record->pid))
		return 0;
	if (record->type == RECORD_MAP)
		return maps_request_file(tracker, &record->map.region, record->map.generation,
					 record->pid, record->tid, record->time,
					 exit_time(scouting, record), &file);
	if (scouting->execs.n >= CROWD_OF_EXECS && !idmap_get(&scouting->exits, record->pid)) {
		if (tracker->young.n == 0)
			tracker->young_until = clock_now() + YOUTH;
		return array_push(&tracker->young, record->pid);
	}
	return ask_for_cgroup(tracker, scouting, record->pid);
}

static int ask_about_young(struct tracker *tracker, const struct scouting *scouting)
{
	int r = 0;

	if (tracker->young.n == 0 || clock_now() < tracker->young_until)
		return 0;
	for (size_t i = 0; r == 0 && i < tracker->young.n; i++)
		r = ask_for_cgroup(tracker, scouting, tracker->young.items[i]);
	tracker->young.n = 0;
	return r;
}

int tracker_scout(struct tracker *tracker, const struct chunk *chunks)
{
	_cleanup_(scouting_done) struct scouting scouting = { 0 };
	const struct ring *rings = tracker->setup.attach->rings.items;
	int r = 0;

	for (const struct chunk *chunk = chunks; r == 0 && chunk; chunk = chunk->next)
		if (!rings[chunk->ring].holds_samples)
			r = gather(tracker, chunk, &scouting);
	if (r == 0)
		r = note_kin(tracker, &scouting);
	if (r == 0)
		r = ask_about_young(tracker, &scouting);
	if (scouting.others.n == 0)
		return r;

	objects_batch(tracker->setup.objects, true);
	for (size_t i = 0; r == 0 && i < scouting.others.n; i++)
		r = ask_early(tracker, &scouting, &scouting.others.items[i]);
	objects_batch(tracker->setup.objects, false);
	return r;
}
