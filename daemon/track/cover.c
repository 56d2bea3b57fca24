/*
 * Judges the races of attach/race.h by the records. From the first sign that a thread may lack
 * events, its address space is uncertain, and stays so until a roll call has come out well.
 */
#include "attach/race.h"
#include "track/state.h"

/* Missing samples change no mapping, and polling relies on no tracepoint. */
static bool hides_changes(const struct tracker *tracker, const struct race *race)
{
	uint32_t needed = PROBE_BIT(PROBE_SIDE_BAND) | (tracker_polls(tracker) ? 0 : PROBES_UNMAPS);

	return race->in_doubt && (race->probes & needed);
}

static int raise_doubt(struct tracker *tracker, const struct race *race, uint64_t since)
{
	struct watch *watch = watch_find(tracker, race->pid);
	struct event_gap gap = { MIN(since, tracker->now), tracker->now, .cause = GAP_LOST_SIGHT };

	if (!watch || !hides_changes(tracker, race))
		return 0;
	watch->wanted |= LOOK_THREADS;
	return doubt_raise(tracker, watch, 0, ADDRESS_END, gap);
}

int cover_keep_doubt(struct tracker *tracker, struct watch *watch)
{
	const struct race *race;

	IDMAP_FOREACH(&tracker->setup.attach->races, race) {
		const struct watch *racer = watch_find(tracker, race->pid);

		if (racer && racer->ledger == watch->ledger && hides_changes(tracker, race))
			return raise_doubt(tracker, race, tracker->now);
	}
	return 0;
}

bool cover_may_lack(const struct tracker *tracker, uint32_t pid, uint64_t start)
{
	const struct attach *attach = tracker->setup.attach;

	return attach->raced_until && start <= boot_time(tracker, attach->raced_until) &&
	       pid != tracker->setup.command_pid && !idmap_get(&attach->races, pid);
}

int cover_late(struct tracker *tracker, struct watch *watch, uint32_t probes)
{
	/* Any other failure leaves suspects, and is tried again. */
	if (race_begin(tracker->setup.attach, watch->process->pid, probes, true) == -ENOMEM)
		return -ENOMEM;
	return cover_keep_doubt(tracker, watch);
}

int cover_take_fork(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	const struct record_fork *fork = &record->fork;
	struct race *race = idmap_get(&tracker->setup.attach->races, record->pid);

	int r = race ? race_take_fork(race, record->tid, fork->pid, fork->tid, fork->created_at)
		     : 1;
	if (r != 0)
		return MIN(r, 0);
	if (fork->pid != record->pid)
		return cover_late(tracker, watch, race->probes);
	race->in_doubt = true;
	return watch->process->memory->uncertain ? 0 : raise_doubt(tracker, race, tracker->now);
}

/* Returns 1 if the race is over. */
static int judge(struct tracker *tracker, struct race *race)
{
	const struct watch *watch = watch_find(tracker, race->pid);
	int r = 0;

	if (!(race->probes & tracker->setup.attach->plan.probes))
		return 1;
	if (!race->called_at && clock_now() >= race->call_due)
		r = race_call_roll(tracker->setup.attach, race);
	if (r == 0 && watch && !watch->process->memory->uncertain)
		r = raise_doubt(tracker, race, race->since);
	if (r < 0 || !race->called_at || tracker->now < race->called_at)
		return r;

	if (race->suspects.n > 0) {
		/* A FORK record may still clear them. */
		if (tracker->now < race->called_at + BIRTH_TIME_MAX)
			return 0;
		race->in_doubt = true;
		r = raise_doubt(tracker, race, race->since);
		return r < 0 ? r : race_try_again(tracker->setup.attach, race);
	}
	if (!watch && idmap_get(&tracker->invited, race->pid))
		return 0;

	/* A thread without events may have changed mappings until now, and may have forked. */
	if (hides_changes(tracker, race) && (race->probes & PROBE_BIT(PROBE_SIDE_BAND)))
		tracker->list_due = MIN(tracker->list_due, tracker->now);
	r = raise_doubt(tracker, race, tracker->now);
	return r < 0 ? r : 1;
}

int cover_tend(struct tracker *tracker)
{
	struct attach *attach = tracker->setup.attach;
	pid_list over = { 0 };
	struct race *race;
	int r = 0;

	IDMAP_FOREACH(&attach->races, race)
		if (r == 0 && (r = judge(tracker, race)) > 0)
			r = array_push(&over, race->pid);
	for (size_t i = 0; i < over.n; i++)
		race_end(attach, over.items[i]);
	free(over.items);
	return r;
}
