#include "drain/drain.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "drain/trim.h"

/* A ring wakes the thread only once it is a quarter full. These are the pauses otherwise. */
#define HURRIED_PAUSE_MS 3
#define BUSY_PAUSE_MS 100
#define IDLE_PAUSE_MS 250
/* Waking is all that an idle host costs. This still has an event on disk within a second. */
#define DORMANT_PAUSE_MS 750
#define DORMANT_AFTER (3 * SECOND)

/* Long enough for a program to map its libraries, even from a disk. */
#define ALARM_HURRY (100 * MSEC)

/* A flood brings many passes. The main thread starts cold each time, so it takes several at once.
 */
#define WAKE_PAUSE_MIN (60 * MSEC)
#define WAKE_LOAD 45

/* For mappings, and again for samples; more if the rings themselves are larger. */
#define BACKLOG_MAX (16 * MIB)

struct backlog {
	atomic_size_t bytes;
	size_t limit;
};

struct drain {
	struct ring *rings;
	atomic_size_t n_rings;
	int epoll_fd, kick_fd, wake_fd;
	uint64_t *alarms_taken, *alarms_raised; /* The ring buffer's positions, or NULL. */
	uint64_t hurry_until;
	pthread_t thread;
	bool running;
	uint64_t mapped_at; /* When a pass last found mappings. */
	struct backlog mappings, samples;
	_Atomic(struct chunk *) newest;
	_Atomic uint64_t until;
	atomic_bool hurry, stop;
};

void chunk_free(struct chunk *chunk)
{
	atomic_fetch_sub_explicit(chunk->account, sizeof(*chunk) + chunk->size,
				  memory_order_relaxed);
	free(chunk);
}

static unsigned backlog_load(const struct backlog *backlog)
{
	return (unsigned)(atomic_load_explicit(&backlog->bytes, memory_order_relaxed) * 100 /
			  backlog->limit);
}

/* Returns whether there was anything, or -ENOMEM. */
static int drain_ring(struct drain *drain, size_t index)
{
	struct ring *ring = &drain->rings[index];
	size_t unread = ring_unread(ring);
	if (unread == 0)
		return 0;

	struct backlog *backlog = ring->holds_samples ? &drain->samples : &drain->mappings;
	bool shed = ring->holds_samples &&
		    (backlog_load(backlog) >= 100 || backlog_load(&drain->mappings) >= 75);
	bool drops_pages = backlog_load(backlog) >= 60; /* A truncated stack is better than none. */
	/* In a full ring, a record's position tells whether others were lost before it. */
	bool trim = ring->holds_samples && !shed && unread < ring_safe_fill(ring);
	size_t size = trim ? ring_copy_trimmed(ring, NULL, unread, drops_pages) : shed ? 0 : unread;
	struct chunk *chunk = malloc(sizeof(*chunk) + size);
	if (!chunk)
		return -ENOMEM;

	*chunk = (struct chunk){
		.account = &backlog->bytes,
		.ring = index,
		.since = atomic_load_explicit(&drain->until, memory_order_relaxed),
		.shed = shed ? ring_count_samples(ring, unread) : 0,
		.size = size,
	};
	if (trim)
		ring_copy_trimmed(ring, chunk->words, unread, drops_pages);
	else
		ring_copy(ring, 0, chunk->words, size);
	chunk->was_full = ring_consume(ring, unread) >= ring_safe_fill(ring);
	chunk->until = clock_now();
	atomic_fetch_add_explicit(&backlog->bytes, sizeof(*chunk) + size, memory_order_relaxed);

	/* Release: the copy is complete before the main thread can reach it. */
	chunk->next = atomic_load_explicit(&drain->newest, memory_order_relaxed);
	while (!atomic_compare_exchange_weak_explicit(&drain->newest, &chunk->next, chunk,
						      memory_order_release, memory_order_relaxed))
		;
	return 1;
}

static void take_alarms(struct drain *drain, uint64_t now)
{
	uint64_t raised = __atomic_load_n(drain->alarms_raised, __ATOMIC_ACQUIRE);

	if (raised != *drain->alarms_taken)
		drain->hurry_until = now + ALARM_HURRY;
	__atomic_store_n(drain->alarms_taken, raised, __ATOMIC_RELEASE);
}

/* Returns how long to pause. */
static int drain_pass(struct drain *drain)
{
	uint64_t started = clock_now();
	int pause = started > drain->mapped_at + DORMANT_AFTER ? DORMANT_PAUSE_MS : IDLE_PAUSE_MS;

	if (drain->alarms_raised)
		take_alarms(drain, started);
	if (backlog_load(&drain->mappings) >= 100)
		return HURRIED_PAUSE_MS;
	for (size_t i = 0; i < drain->n_rings; i++) {
		int r = drain_ring(drain, i);
		if (r < 0)
			return HURRIED_PAUSE_MS;
		if (r > 0)
			pause = BUSY_PAUSE_MS;
		if (r > 0 && !drain->rings[i].holds_samples)
			drain->mapped_at = started;
	}
	atomic_store(&drain->until, started);
	return atomic_load(&drain->hurry) || started < drain->hurry_until ? HURRIED_PAUSE_MS
									  : pause;
}

static void *drain_run(void *context)
{
	struct drain *drain = context;
	struct epoll_event ready[16];

	for (uint64_t woken_at = 0; !atomic_load(&drain->stop);) {
		int pause = drain_pass(drain);
		uint64_t now = clock_now();

		if (now >= woken_at + WAKE_PAUSE_MIN || pause == HURRIED_PAUSE_MS ||
		    drain_load(drain) >= WAKE_LOAD) {
			eventfd_write(drain->wake_fd, 1);
			woken_at = now;
		} else {
			pause = MIN(pause, BUSY_PAUSE_MS - (int)((now - woken_at) / MSEC));
		}
		epoll_wait(drain->epoll_fd, ready, ARRAY_SIZE(ready), pause);
	}
	return NULL;
}

static int wait_on(struct drain *drain, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(drain->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int drain_extend(struct drain *drain, size_t n_rings)
{
	for (; drain->n_rings < n_rings; drain->n_rings++) {
		int r = wait_on(drain, drain->rings[drain->n_rings].fd);
		if (r < 0)
			return r;
	}
	return 0;
}

/* The consumer's position has the first page, and the producer's the second. */
static int map_position(int fd, int protection, off_t page, uint64_t **ret)
{
	void *position =
		mmap(NULL, sizeof(**ret), protection, MAP_SHARED, fd, page * getpagesize());

	if (position == MAP_FAILED)
		return -errno;
	*ret = position;
	return 0;
}

/* The mappings keep it open. */
static int listen_for_alarms(struct drain *drain, int fd)
{
	return map_position(fd, PROT_READ | PROT_WRITE, 0, &drain->alarms_taken)
		       ?: map_position(fd, PROT_READ, 1, &drain->alarms_raised)
		       ?: wait_on(drain, fd);
}

DEFINE_CLEANUP(struct drain *, drain_free)

int drain_start(struct ring *rings, size_t n_rings, int wake_fd, int alarm_fd, struct drain **ret)
{
	_cleanup_(drain_freep) struct drain *drain = calloc(1, sizeof(*drain));
	if (!drain)
		return -ENOMEM;

	drain->rings = rings;
	drain->wake_fd = wake_fd;
	drain->until = drain->mapped_at = clock_now();
	drain->hurry = true;
	drain->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	drain->epoll_fd = drain->kick_fd < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);

	int r = drain->epoll_fd < 0 ? -errno : wait_on(drain, drain->kick_fd) ?: drain_extend(drain, n_rings);
	for (size_t i = 0; i < n_rings; i++) {
		struct backlog *backlog =
			rings[i].holds_samples ? &drain->samples : &drain->mappings;

		backlog->limit += 2 * rings[i].size;
	}
	drain->mappings.limit = MAX(drain->mappings.limit, BACKLOG_MAX);
	drain->samples.limit = MAX(drain->samples.limit, BACKLOG_MAX);
	if (r == 0 && alarm_fd >= 0)
		r = listen_for_alarms(drain, alarm_fd);
	if (r == 0)
		r = -pthread_create(&drain->thread, NULL, drain_run, drain);
	if (r < 0)
		return r;
	drain->running = true;
	*ret = take_ptr(&drain);
	return 0;
}

void drain_free(struct drain *drain)
{
	uint64_t until;

	if (!drain)
		return;
	if (drain->running) {
		atomic_store(&drain->stop, true);
		eventfd_write(drain->kick_fd, 1);
		pthread_join(drain->thread, NULL);
	}
	for (struct chunk *chunk = drain_take(drain, &until), *next; chunk; chunk = next) {
		next = chunk->next;
		chunk_free(chunk);
	}
	if (drain->alarms_taken)
		munmap(drain->alarms_taken, sizeof(uint64_t));
	if (drain->alarms_raised)
		munmap(drain->alarms_raised, sizeof(uint64_t));
	closep(&drain->epoll_fd);
	closep(&drain->kick_fd);
	free(drain);
}

struct chunk *drain_take(struct drain *drain, uint64_t *ret_until)
{
	/* In this order, so that the list holds all that the time promises. */
	*ret_until = atomic_load(&drain->until);
	struct chunk *chunk = atomic_exchange(&drain->newest, NULL), *oldest = NULL;
	uint64_t now = clock_now();

	while (chunk) {
		struct chunk *older = chunk->next;

		chunk->arrived_at = now;
		chunk->next = oldest;
		oldest = chunk;
		chunk = older;
	}
	return oldest;
}

unsigned drain_load(const struct drain *drain)
{
	return MAX(backlog_load(&drain->mappings), MIN(backlog_load(&drain->samples), 99));
}

void drain_hurry(struct drain *drain, bool hurry)
{
	if (!atomic_exchange(&drain->hurry, hurry) && hurry)
		eventfd_write(drain->kick_fd, 1);
}
