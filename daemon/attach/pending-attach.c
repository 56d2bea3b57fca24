#include "attach/pending-attach.h"

#include "attach/cloning.h"
#include "attach/sources.h"
#include "base/cursor.h"

/* In one attempt. A process that starts threads all the time never gives the same list twice. */
#define LISTINGS_MAX 4
/* The pause before the final listing doubles with each attempt, this many times. */
#define DOUBLINGS_MAX 5

struct confirmed_thread {
	bool is_attached;   /* Else it was born with all the events. */
	id_list sources;    /* Those that were opened for it. */
	bool was_inherited; /* Another task counts as confirmed by inheriting those. */
};

static void confirmed_thread_free(struct confirmed_thread *thread)
{
	if (thread)
		free(thread->sources.items);
	free(thread);
}

DEFINE_CLEANUP(struct confirmed_thread *, confirmed_thread_free)

static void close_sources(struct attach *attach, const struct confirmed_thread *thread)
{
	for (size_t i = 0; i < thread->sources.n; i++) {
		struct source *source = idmap_get(&attach->sources, thread->sources.items[i]);

		if (source)
			source_close(attach, source);
	}
}

static void forget_threads(struct pending_attach *pending)
{
	struct confirmed_thread *thread;

	IDMAP_FOREACH(&pending->confirmed, thread)
		confirmed_thread_free(thread);
	idmap_done(&pending->confirmed);
	idmap_done(&pending->unconfirmed);
	pending->listed_at = 0;
}

/* All of the events or none: a part would be inherited, and stay open for good. */
static int open_on_thread(struct attach *attach, struct pending_attach *pending, uint32_t tid)
{
	const cpu_list *cpus = &attach->rings.cpus;
	uint32_t probes = pending->probes & attach->plan.probes;

	/* Only the first attach was measured against the limit. */
	if (pending->in_doubt &&
	    attach->n_open + (size_t)__builtin_popcount(probes) * cpus->n > sources_max(attach))
		return -EMFILE;

	_cleanup_(confirmed_thread_freep) struct confirmed_thread *thread =
		calloc(1, sizeof(*thread));
	if (!thread)
		return -ENOMEM;

	int r = 0;
	attach->may_have_duplicates |= attach->has_task_events;
	attach->has_task_events = true;
	for (size_t i = 0; r == 0 && i < cpus->n; i++)
		r = sources_open(attach, probes, (int)tid, cpus->items[i], &thread->sources);
	thread->is_attached = true;
	if (r == 0)
		r = cloning_watch(attach, pending->pid, tid, probes);
	if (r == 0)
		r = idmap_put(&pending->confirmed, tid, thread);
	if (r < 0)
		close_sources(attach, thread);
	else
		thread = NULL;
	return r;
}

/* Returns 1 if the listing had a new thread. */
static int open_on_listed(struct attach *attach, struct pending_attach *pending)
{
	_cleanup_(buffer_done) struct buffer listing = { 0 };
	bool has_new_thread = false;

	int r = broker_list_tasks(attach->channel, pending->pid, &listing);
	if (r < 0)
		return r;
	for (struct cursor tids = cursor_over(listing.data, listing.size); cursor_left(&tids);) {
		uint32_t tid = cursor_u32(&tids);

		if (idmap_get(&pending->confirmed, tid))
			continue;
		r = open_on_thread(attach, pending, tid);
		if (r < 0 && r != -ESRCH)
			return r;
		/* A main thread that has ended stays in the list. */
		has_new_thread |= r == 0 || tid != pending->pid;
	}
	return has_new_thread;
}

static int attempt(struct attach *attach, struct pending_attach *pending)
{
	int r = 1;

	for (int round = 0; r > 0 && round < LISTINGS_MAX; round++)
		r = open_on_listed(attach, pending);
	pending->in_doubt |= r > 0;
	pending->list_due = clock_now() + (LISTING_PAUSE << MIN(pending->attempts, DOUBLINGS_MAX));
	pending->attempts++;
	attach->pending_until = MAX(attach->pending_until, pending->list_due);
	if (r < 0 && r != -ESRCH)
		return r;
	return pending->confirmed.n > 0 || r > 0 ? 0 : -ESRCH;
}

int pending_attach_begin(struct attach *attach, uint32_t pid, uint32_t probes, bool in_doubt)
{
	struct pending_attach *pending = idmap_get(&attach->pending, pid);

	if (!pending) {
		pending = malloc(sizeof(*pending));
		if (!pending || idmap_put(&attach->pending, pid, pending) < 0) {
			free(pending);
			return -ENOMEM;
		}
		*pending = (struct pending_attach){ .pid = pid, .since = clock_now() };
	}
	forget_threads(pending);
	pending->generation = attach->generation;
	pending->former_probes = pending->probes;
	pending->probes |= probes;
	pending->in_doubt |= in_doubt;
	pending->attempts = 0;
	return attempt(attach, pending);
}

int pending_attach_retry(struct attach *attach, struct pending_attach *pending)
{
	idmap_done(&pending->unconfirmed);
	pending->listed_at = 0;
	sources_close_orphans(attach);
	return attempt(attach, pending) == -ENOMEM ? -ENOMEM : 0;
}

static bool has_ended(const struct attach *attach, uint32_t tid)
{
	struct perf_event_attr attr = dummy_attributes();
	_cleanup_close_ int fd = broker_open_event(attach->channel, &attr, (int)tid, -1);

	return fd == -ESRCH;
}

int pending_attach_list_threads(struct attach *attach, struct pending_attach *pending)
{
	_cleanup_(buffer_done) struct buffer listings = { 0 };

	/* Twice, because a listing can skip threads when another ends. */
	int r = broker_list_tasks(attach->channel, pending->pid, &listings);
	if (r == 0)
		r = broker_list_tasks(attach->channel, pending->pid, &listings);
	pending->listed_at = clock_now();
	attach->pending_until = MAX(attach->pending_until, pending->listed_at);
	if (r < 0 && r != -ESRCH)
		return idmap_put_number(&pending->unconfirmed, pending->pid, 1);

	for (struct cursor tids = cursor_over(listings.data, listings.size); cursor_left(&tids);) {
		uint32_t tid = cursor_u32(&tids);

		if (idmap_get(&pending->confirmed, tid) ||
		    (tid == pending->pid && has_ended(attach, tid)))
			continue;
		if (idmap_put_number(&pending->unconfirmed, tid, 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

int pending_attach_take_fork(struct pending_attach *pending, uint32_t parent_tid, uint32_t pid,
			     uint32_t tid, bool may_lack)
{
	struct confirmed_thread *parent = idmap_get(&pending->confirmed, parent_tid);
	struct confirmed_thread *child = idmap_get(&pending->confirmed, tid);

	if (!parent || (parent->is_attached && may_lack))
		return child != NULL;
	parent->was_inherited |= parent->is_attached;
	if (pid != pending->pid)
		return 1;

	if (!child) {
		child = calloc(1, sizeof(*child));
		if (!child || idmap_put(&pending->confirmed, tid, child) < 0) {
			free(child);
			return -ENOMEM;
		}
	}
	child->is_attached = false;
	idmap_remove(&pending->unconfirmed, tid);
	return 1;
}

/*
 * Each attempt would leave more events on a chain of threads that start one another, to use up
 * descriptors and slow every birth. So those on which no confirmed task relies are closed when
 * their thread exits.
 */
void pending_attach_take_exit(struct attach *attach, uint32_t pid, uint32_t tid)
{
	struct pending_attach *pending = idmap_get(&attach->pending, pid);
	struct confirmed_thread *thread = pending ? idmap_remove(&pending->confirmed, tid) : NULL;

	if (thread && pending->in_doubt && !thread->was_inherited)
		close_sources(attach, thread);
	confirmed_thread_free(thread);
}

static void pending_attach_free(struct pending_attach *pending)
{
	if (pending)
		forget_threads(pending);
	free(pending);
}

void pending_attach_end(struct attach *attach, uint32_t pid)
{
	pending_attach_free(idmap_remove(&attach->pending, pid));
	if (attach->pending.n == 0)
		sources_close_orphans(attach);
}

void pending_attaches_undo(struct attach *attach)
{
	struct pending_attach *pending;

	IDMAP_FOREACH(&attach->pending, pending)
		if (pending->generation == attach->generation) {
			forget_threads(pending);
			pending->probes = pending->former_probes;
		}
}

void pending_attaches_done(struct attach *attach)
{
	struct pending_attach *pending;

	IDMAP_FOREACH(&attach->pending, pending)
		pending_attach_free(pending);
	idmap_done(&attach->pending);
	idmap_free_values(&attach->cloning);
	attach->pending_until = 0;
}
