#include "util/work-queue.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/clock.h"

struct work_list {
	struct work *first, *last;
};

/* It exists while it has work, waiting or running. */
struct lane {
	struct lane *next;
	struct lane_id id;
	struct work_list waiting;
	unsigned n_running;
	uint64_t started_at; /* Of its latest work. */
};

struct pool_thread {
	struct work_queue *queue;
	pthread_t id;
};

struct work_queue {
	struct work_queue_setup setup;
	unsigned n_threads; /* Started, and not yet joined. */

	pthread_mutex_t lock; /* Guards the rest. The atomics may be read without it. */
	pthread_cond_t has_work;
	struct lane *lanes; /* The one that has waited longest for its turn comes first. */
	struct lane *spare; /* Never NULL while @lanes is. */
	unsigned n_running[WORK_PRIORITY_COUNT];
	struct work_list done;
	bool in_batch;
	atomic_bool has_done, is_closed;

	struct pool_thread threads[];
};

static void work_list_insert(struct work_list *list, struct work *work, bool at_front)
{
	if (at_front && list->first) {
		work->next = list->first;
		list->first = work;
		return;
	}
	work->next = NULL;
	*(list->first ? &list->last->next : &list->first) = work;
	list->last = work;
}

static bool work_list_remove(struct work_list *list, const struct work *work)
{
	for (struct work *each = list->first, *previous = NULL; each; each = each->next) {
		if (each == work) {
			*(previous ? &previous->next : &list->first) = work->next;
			if (list->last == work)
				list->last = previous;
			return true;
		}
		previous = each;
	}
	return false;
}

static struct work *work_list_pop(struct work_list *list)
{
	struct work *work = list->first;

	work_list_remove(list, work);
	return work;
}

/* The link that leads to the lane; if there is none, the one at the end. */
static struct lane **find_lane(struct work_queue *queue, struct lane_id id)
{
	struct lane **link = &queue->lanes;

	while (*link && ((*link)->id.priority != id.priority || (*link)->id.key != id.key))
		link = &(*link)->next;
	return link;
}

static struct lane *get_lane(struct work_queue *queue, struct lane_id id)
{
	struct lane **link = find_lane(queue, id);

	if (*link)
		return *link;
	*link = queue->spare ? take_ptr(&queue->spare) : malloc(sizeof(**link));
	if (*link)
		**link = (struct lane){ .id = id };
	return *link;
}

/* A lane that has had its turn goes to the back, or away if it has no work. */
static void end_turn(struct work_queue *queue, struct lane *lane)
{
	*find_lane(queue, lane->id) = take_ptr(&lane->next);
	if (lane->waiting.first || lane->n_running > 0) {
		*find_lane(queue, lane->id) = lane;
	} else {
		free(queue->spare);
		queue->spare = lane;
	}
}

static bool may_start(const struct work_queue *queue, const struct lane *lane)
{
	unsigned running = 0;

	if (!lane->waiting.first || lane->n_running == queue->setup.threads_per_lane)
		return false;
	for (unsigned priority = WORK_PRIORITY_COUNT; priority-- > 0;) {
		unsigned limit = queue->setup.limits[priority].threads;

		running += queue->n_running[priority];
		if (priority <= lane->id.priority && limit && running >= limit)
			return false;
	}
	return true;
}

static struct lane *choose_lane(const struct work_queue *queue)
{
	struct lane *best = NULL;

	if (queue->is_closed && !queue->setup.drains_on_close)
		return NULL;
	for (struct lane *lane = queue->lanes; lane; lane = lane->next)
		if (may_start(queue, lane) && (!best || lane->id.priority < best->id.priority))
			best = lane;
	return best;
}

/* Is called with the lock held, and lets go of it while the work runs. */
static void take_turn(struct work_queue *queue, struct lane *lane, unsigned thread)
{
	const struct work_queue_setup *setup = &queue->setup;
	struct work *work = work_list_pop(&lane->waiting);

	lane->started_at = clock_now();
	lane->n_running++;
	queue->n_running[lane->id.priority]++;
	/* A batch wakes only one thread, and each passes that on. */
	if (choose_lane(queue))
		pthread_cond_signal(&queue->has_work);
	pthread_mutex_unlock(&queue->lock);

	setup->run(setup->context, work, thread);

	pthread_mutex_lock(&queue->lock);
	lane->n_running--;
	queue->n_running[lane->id.priority]--;
	work_list_insert(&queue->done, work, false);
	queue->has_done = true;
	if (setup->on_done)
		setup->on_done(setup->context, work, !lane->waiting.first);
	end_turn(queue, lane);
}

static void *run_thread(void *context)
{
	const struct pool_thread *self = context;
	struct work_queue *queue = self->queue;

	pthread_setname_np(pthread_self(), queue->setup.name);
	pthread_mutex_lock(&queue->lock);
	for (;;) {
		struct lane *lane = choose_lane(queue);

		if (lane)
			take_turn(queue, lane, (unsigned)(self - queue->threads));
		else if (queue->is_closed)
			break;
		else
			pthread_cond_wait(&queue->has_work, &queue->lock);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

int work_queue_new(const struct work_queue_setup *setup, struct work_queue **ret)
{
	assert(setup->threads_per_lane > 0 && setup->threads_per_lane <= setup->threads);

	struct work_queue *queue =
		calloc(1, sizeof(*queue) + setup->threads * sizeof(struct pool_thread));
	if (!queue)
		return -ENOMEM;
	queue->setup = *setup;
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->has_work, NULL);
	queue->spare = malloc(sizeof(struct lane));

	int r = queue->spare ? 0 : -ENOMEM;
	while (r == 0 && queue->n_threads < setup->threads) {
		struct pool_thread *thread = &queue->threads[queue->n_threads];

		thread->queue = queue;
		r = -pthread_create(&thread->id, NULL, run_thread, thread);
		queue->n_threads += r == 0;
	}
	if (r < 0) {
		work_queue_close(queue);
		work_queue_join(queue, 0);
		work_queue_free(queue);
		return r;
	}
	*ret = queue;
	return 0;
}

int work_queue_submit(struct work_queue *queue, struct work *work, struct lane_id id, bool urgent)
{
	assert(id.priority < WORK_PRIORITY_COUNT && !queue->is_closed);

	pthread_mutex_lock(&queue->lock);
	struct lane *lane = get_lane(queue, id);
	int r = lane ? 0 : -ENOMEM;
	if (lane)
		work_list_insert(&lane->waiting, work, urgent);
	bool wake = lane && !queue->in_batch && may_start(queue, lane);
	pthread_mutex_unlock(&queue->lock);

	if (wake)
		pthread_cond_signal(&queue->has_work);
	return r;
}

bool work_queue_withdraw(struct work_queue *queue, struct work *work, struct lane_id id)
{
	pthread_mutex_lock(&queue->lock);
	struct lane *lane = *find_lane(queue, id);
	bool was_waiting = lane && work_list_remove(&lane->waiting, work);
	if (was_waiting)
		end_turn(queue, lane);
	pthread_mutex_unlock(&queue->lock);
	return was_waiting;
}

void work_queue_batch(struct work_queue *queue, bool begins)
{
	pthread_mutex_lock(&queue->lock);
	queue->in_batch = begins;
	bool wake = !begins && choose_lane(queue);
	pthread_mutex_unlock(&queue->lock);

	if (wake)
		pthread_cond_signal(&queue->has_work);
}

struct work *work_queue_collect(struct work_queue *queue)
{
	if (!queue->has_done)
		return NULL;
	pthread_mutex_lock(&queue->lock);
	struct work *first = take_ptr(&queue->done.first);
	queue->has_done = false;
	pthread_mutex_unlock(&queue->lock);
	return first;
}

static bool is_stalled(const struct work_queue *queue, const struct lane *lane)
{
	uint64_t limit = queue->setup.limits[lane->id.priority].stalled_after;

	return limit && lane->n_running > 0 && clock_now() - lane->started_at > limit;
}

static bool key_is_stalled(const struct work_queue *queue, uint64_t key)
{
	for (const struct lane *lane = queue->lanes; lane; lane = lane->next)
		if (lane->id.key == key && is_stalled(queue, lane))
			return true;
	return false;
}

bool work_queue_is_busy(struct work_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	bool busy = queue->done.first;
	for (const struct lane *lane = queue->lanes; lane && !busy; lane = lane->next)
		busy = !key_is_stalled(queue, lane->id.key);
	pthread_mutex_unlock(&queue->lock);
	return busy;
}

bool work_queue_lane_is_stalled(struct work_queue *queue, struct lane_id id)
{
	pthread_mutex_lock(&queue->lock);
	const struct lane *lane = *find_lane(queue, id);
	bool stalled = lane && is_stalled(queue, lane);
	pthread_mutex_unlock(&queue->lock);
	return stalled;
}

bool work_queue_close(struct work_queue *queue)
{
	bool is_running = false;

	pthread_mutex_lock(&queue->lock);
	queue->is_closed = true;
	for (unsigned priority = 0; priority < WORK_PRIORITY_COUNT; priority++)
		is_running |= queue->n_running[priority] > 0;
	pthread_cond_broadcast(&queue->has_work);
	pthread_mutex_unlock(&queue->lock);
	return is_running;
}

bool work_queue_is_closed(const struct work_queue *queue)
{
	return queue->is_closed;
}

bool work_queue_join(struct work_queue *queue, uint64_t timeout)
{
	struct timespec deadline = timespec_from_ns(clock_read(CLOCK_REALTIME) + timeout);
	bool all_ended = true;

	assert(queue->is_closed);
	for (unsigned i = 0; i < queue->n_threads; i++) {
		pthread_t id = queue->threads[i].id;

		if (timeout ? pthread_timedjoin_np(id, NULL, &deadline) : pthread_join(id, NULL)) {
			pthread_detach(id);
			all_ended = false;
		}
	}
	if (!all_ended)
		return false;

	queue->n_threads = 0;
	for (struct lane *lane; (lane = queue->lanes); free(lane)) {
		queue->lanes = lane->next;
		while (lane->waiting.first)
			work_list_insert(&queue->done, work_list_pop(&lane->waiting), false);
	}
	queue->has_done = queue->done.first != NULL;
	return true;
}

void work_queue_free(struct work_queue *queue)
{
	assert(queue->n_threads == 0 && !queue->lanes);
	pthread_cond_destroy(&queue->has_work);
	pthread_mutex_destroy(&queue->lock);
	free(queue->spare);
	free(queue);
}
