#include "attach/race.h"

#include "attach/sources.h"
#include "base/cursor.h"

/* In one attempt. A process that starts threads all the time never gives the same list twice. */
#define LISTINGS_MAX 4
/* The pause before a roll call doubles with each attempt, this many times. */
#define DOUBLINGS_MAX 5

struct covered_thread {
	uint64_t attached_at; /* 0 if it was born with all the events. */
	id_list sources;      /* Those that were opened for it. */
	bool has_heirs;	      /* Another task counts as covered by inheriting those. */
};

static void covered_thread_free(struct covered_thread *thread)
{
	if (thread)
		free(thread->sources.items);
	free(thread);
}

DEFINE_CLEANUP(struct covered_thread *, covered_thread_free)

static void close_sources(struct attach *attach, const struct covered_thread *thread)
{
	for (size_t i = 0; i < thread->sources.n; i++) {
		struct source *source = idmap_get(&attach->sources, thread->sources.items[i]);

		if (source)
			source_close(attach, source);
	}
}

static void forget_threads(struct race *race)
{
	struct covered_thread *thread;

	IDMAP_FOREACH(&race->covered, thread)
		covered_thread_free(thread);
	idmap_done(&race->covered);
	idmap_done(&race->suspects);
	race->called_at = 0;
}

/* All of the events or none: a part would be inherited, and stay open for good. */
static int cover_thread(struct attach *attach, struct race *race, uint32_t tid)
{
	const cpu_list *cpus = &attach->rings.cpus;
	uint32_t probes = race->probes & attach->plan.probes;

	/* Only the first attach was measured against the limit. */
	if (race->in_doubt &&
	    attach->n_open + (size_t)__builtin_popcount(probes) * cpus->n > sources_max(attach))
		return -EMFILE;

	_cleanup_(covered_thread_freep) struct covered_thread *thread = calloc(1, sizeof(*thread));
	if (!thread)
		return -ENOMEM;

	int r = 0;
	attach->may_have_duplicates |= attach->has_task_events;
	attach->has_task_events = true;
	for (size_t i = 0; r == 0 && i < cpus->n; i++)
		r = sources_open(attach, probes, (int)tid, cpus->items[i], &thread->sources);
	thread->attached_at = clock_now();
	if (r == 0)
		r = idmap_put(&race->covered, tid, thread);
	if (r < 0)
		close_sources(attach, thread);
	else
		thread = NULL;
	return r;
}

/* Returns 1 if the listing had a new thread. */
static int cover_listed(struct attach *attach, struct race *race)
{
	_cleanup_(buffer_done) struct buffer listing = { 0 };
	bool has_news = false;

	int r = broker_list_tasks(attach->channel, race->pid, &listing);
	if (r < 0)
		return r;
	for (struct cursor tids = cursor_over(listing.data, listing.size); cursor_left(&tids);) {
		uint32_t tid = cursor_u32(&tids);

		if (idmap_get(&race->covered, tid))
			continue;
		r = cover_thread(attach, race, tid);
		if (r < 0 && r != -ESRCH)
			return r;
		/* A main thread that has ended stays in the list. */
		has_news |= r == 0 || tid != race->pid;
	}
	return has_news;
}

static int attempt(struct attach *attach, struct race *race)
{
	int r = 1;

	for (int round = 0; r > 0 && round < LISTINGS_MAX; round++)
		r = cover_listed(attach, race);
	race->in_doubt |= r > 0;
	race->call_due = clock_now() + (BIRTH_TIME_MAX << MIN(race->attempts, DOUBLINGS_MAX));
	race->attempts++;
	attach->raced_until = MAX(attach->raced_until, race->call_due);
	if (r < 0 && r != -ESRCH)
		return r;
	return race->covered.n > 0 || r > 0 ? 0 : -ESRCH;
}

int race_begin(struct attach *attach, uint32_t pid, uint32_t probes, bool in_doubt)
{
	struct race *race = idmap_get(&attach->races, pid);

	if (!race) {
		race = malloc(sizeof(*race));
		if (!race || idmap_put(&attach->races, pid, race) < 0) {
			free(race);
			return -ENOMEM;
		}
		*race = (struct race){ .pid = pid, .since = clock_now() };
	}
	forget_threads(race);
	race->generation = attach->generation;
	race->former_probes = race->probes;
	race->probes |= probes;
	race->in_doubt |= in_doubt;
	race->attempts = 0;
	return attempt(attach, race);
}

int race_try_again(struct attach *attach, struct race *race)
{
	idmap_done(&race->suspects);
	race->called_at = 0;
	sources_close_orphans(attach);
	return attempt(attach, race) == -ENOMEM ? -ENOMEM : 0;
}

static bool has_ended(const struct attach *attach, uint32_t tid)
{
	struct perf_event_attr attr = blank_attributes();
	_cleanup_close_ int fd = broker_open_event(attach->channel, &attr, (int)tid, -1);

	return fd == -ESRCH;
}

int race_call_roll(struct attach *attach, struct race *race)
{
	_cleanup_(buffer_done) struct buffer listings = { 0 };

	/* Twice, because a listing can skip threads when another ends. */
	int r = broker_list_tasks(attach->channel, race->pid, &listings);
	if (r == 0)
		r = broker_list_tasks(attach->channel, race->pid, &listings);
	race->called_at = clock_now();
	attach->raced_until = MAX(attach->raced_until, race->called_at);
	if (r < 0 && r != -ESRCH)
		return idmap_put_number(&race->suspects, race->pid, 1);

	for (struct cursor tids = cursor_over(listings.data, listings.size); cursor_left(&tids);) {
		uint32_t tid = cursor_u32(&tids);

		if (idmap_get(&race->covered, tid) || (tid == race->pid && has_ended(attach, tid)))
			continue;
		if (idmap_put_number(&race->suspects, tid, 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

int race_take_fork(struct race *race, uint32_t parent_tid, uint32_t pid, uint32_t tid,
		   uint64_t time)
{
	struct covered_thread *parent = idmap_get(&race->covered, parent_tid);
	struct covered_thread *child = idmap_get(&race->covered, tid);

	if (!parent || (parent->attached_at && time < parent->attached_at + BIRTH_TIME_MAX))
		return child != NULL;
	parent->has_heirs |= parent->attached_at != 0;
	if (pid != race->pid)
		return 1;

	if (!child) {
		child = calloc(1, sizeof(*child));
		if (!child || idmap_put(&race->covered, tid, child) < 0) {
			free(child);
			return -ENOMEM;
		}
	}
	child->attached_at = 0;
	idmap_remove(&race->suspects, tid);
	return 1;
}

/*
 * Each attempt would leave more events on a chain of threads that start one another, to use up
 * descriptors and slow every birth. So those on which no covered task relies go with their thread.
 */
void race_take_exit(struct attach *attach, uint32_t pid, uint32_t tid)
{
	struct race *race = idmap_get(&attach->races, pid);
	struct covered_thread *thread = race ? idmap_remove(&race->covered, tid) : NULL;

	if (thread && race->in_doubt && !thread->has_heirs)
		close_sources(attach, thread);
	covered_thread_free(thread);
}

static void race_free(struct race *race)
{
	if (race)
		forget_threads(race);
	free(race);
}

void race_end(struct attach *attach, uint32_t pid)
{
	race_free(idmap_remove(&attach->races, pid));
	if (attach->races.n == 0)
		sources_close_orphans(attach);
}

void races_undo(struct attach *attach)
{
	struct race *race;

	IDMAP_FOREACH(&attach->races, race)
		if (race->generation == attach->generation) {
			forget_threads(race);
			race->probes = race->former_probes;
		}
}

void races_done(struct attach *attach)
{
	struct race *race;

	IDMAP_FOREACH(&attach->races, race)
		race_free(race);
	idmap_done(&attach->races);
	attach->raced_until = 0;
}
