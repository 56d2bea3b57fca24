#include "files/workers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/clock.h"

#define WORKER_COUNT BROKER_FILE_CHANNELS
#define STORE_JOBS_MAX 2 /* Each can take some 10 MiB. */
#define STOP_PATIENCE SECOND

_Static_assert(WORKER_COUNT > JOB_STORE + 1, "one device must not be able to hold every thread");

static const uint64_t stalled_after[] = {
	[JOB_LOOK] = 2 * SECOND,
	[JOB_READ] = 2 * SECOND,
	[JOB_STORE] = 30 * SECOND,
};

struct queue {
	struct job *first, *last;
};

struct lane {
	struct lane *next;
	uint64_t device;
	enum job_class class;
	struct queue waiting;
	uint64_t busy_since; /* 0 while no job runs. */
};

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	struct lane *lanes; /* Those with a job, the one that has waited longest first. */
	size_t running[JOB_STORE + 1];
	struct queue done;
	atomic_bool has_results, stopping;

	bool in_batch;
	size_t n_threads, n_handles, handles_max;
	pthread_t threads[WORKER_COUNT];
	struct worker each[WORKER_COUNT];
};

static void queue_push(struct queue *queue, struct job *job)
{
	job->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = job;
	queue->last = job;
}

static struct job *queue_pop(struct queue *queue)
{
	struct job *job = queue->first;

	if (job)
		queue->first = job->next;
	return job;
}

/* The link that leads to the lane; if there is none, the one at the end. */
static struct lane **find_lane(struct workers *workers, enum job_class class, uint64_t device)
{
	struct lane **link = &workers->lanes;

	while (*link && ((*link)->class != class || (*link)->device != device))
		link = &(*link)->next;
	return link;
}

static bool may_start(const struct workers *workers, const struct lane *lane)
{
	const size_t *running = workers->running;

	if (lane->busy_since || (lane->class == JOB_STORE && running[JOB_STORE] == STORE_JOBS_MAX))
		return false;
	return lane->class == JOB_LOOK || running[JOB_READ] + running[JOB_STORE] < WORKER_COUNT - 1;
}

static struct lane *choose_lane(const struct workers *workers)
{
	struct lane *best = NULL;

	for (struct lane *lane = workers->lanes; lane; lane = lane->next)
		if (may_start(workers, lane) && (!best || lane->class < best->class))
			best = lane;
	return best;
}

/* A lane that has had its turn goes to the back, or away if it is empty. */
static void end_turn(struct workers *workers, struct lane *lane)
{
	*find_lane(workers, lane->class, lane->device) = lane->next;
	lane->next = NULL;
	lane->busy_since = 0;
	if (lane->waiting.first)
		*find_lane(workers, lane->class, lane->device) = lane;
	else
		free(lane);
}

static void *work(void *context)
{
	const struct worker *worker = context;
	struct workers *workers = worker->workers;

	pthread_setname_np(pthread_self(), "mmapd-objects");
	pthread_mutex_lock(&workers->lock);
	while (!workers->stopping) {
		struct lane *lane = choose_lane(workers);
		if (!lane) {
			pthread_cond_wait(&workers->has_work, &workers->lock);
			continue;
		}

		struct job *job = queue_pop(&lane->waiting);
		lane->busy_since = clock_now();
		workers->running[lane->class]++;
		if (choose_lane(workers))
			pthread_cond_signal(&workers->has_work);
		pthread_mutex_unlock(&workers->lock);

		job->type->run(job, worker);

		pthread_mutex_lock(&workers->lock);
		workers->running[lane->class]--;
		end_turn(workers, lane);
		queue_push(&workers->done, job);
		workers->has_results = true;
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

int workers_new(struct broker *broker, struct workers **ret)
{
	struct rlimit descriptors = { 0 };

	struct workers *workers = malloc(sizeof(*workers));
	if (!workers)
		return -ENOMEM;
	getrlimit(RLIMIT_NOFILE, &descriptors);
	*workers = (struct workers){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
		.handles_max = CLAMP(descriptors.rlim_cur / 16, 4, HANDLES_MAX),
	};
	for (unsigned i = 0; i < WORKER_COUNT; i++) {
		workers->each[i] =
			(struct worker){ workers, broker_channel(broker, BROKER_FILES + i) };
		int r = pthread_create(&workers->threads[i], NULL, work, &workers->each[i]);
		if (r != 0) {
			if (workers_stop(workers))
				workers_free(workers);
			return -r;
		}
		workers->n_threads++;
	}
	*ret = workers;
	return 0;
}

static void drop_jobs(struct queue *queue)
{
	for (struct job *job; (job = queue_pop(queue));)
		job->type->free(job);
}

bool workers_stop(struct workers *workers)
{
	bool all_ended = true;

	if (!workers)
		return true;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->has_work);
	pthread_mutex_unlock(&workers->lock);

	struct timespec deadline = timespec_from_ns(clock_read(CLOCK_REALTIME) + STOP_PATIENCE);
	for (size_t i = 0; i < workers->n_threads; i++) {
		if (pthread_timedjoin_np(workers->threads[i], NULL, &deadline) != 0) {
			pthread_detach(workers->threads[i]);
			all_ended = false;
		}
	}
	if (!all_ended)
		return false;

	for (struct lane *lane; (lane = workers->lanes); free(lane)) {
		workers->lanes = lane->next;
		drop_jobs(&lane->waiting);
	}
	drop_jobs(&workers->done);
	return true;
}

void workers_free(struct workers *workers)
{
	free(workers);
}

int workers_submit(struct workers *workers, struct job *job, uint64_t device)
{
	enum job_class class = job->type->class;

	pthread_mutex_lock(&workers->lock);
	struct lane **link = find_lane(workers, class, device);
	if (!*link)
		*link = calloc(1, sizeof(**link));

	struct lane *lane = *link;
	if (lane) {
		lane->class = class;
		lane->device = device;
		queue_push(&lane->waiting, job);
	}
	bool wake = lane && !workers->in_batch && may_start(workers, lane);
	pthread_mutex_unlock(&workers->lock);

	if (wake)
		pthread_cond_signal(&workers->has_work);
	if (!lane)
		job->type->free(job);
	return lane ? 0 : -ENOMEM;
}

void workers_batch(struct workers *workers, bool begins)
{
	pthread_mutex_lock(&workers->lock);
	workers->in_batch = begins;
	bool wake = !begins && choose_lane(workers);
	pthread_mutex_unlock(&workers->lock);

	if (wake)
		pthread_cond_signal(&workers->has_work);
}

int workers_collect(struct workers *workers)
{
	int r = 0;

	if (!workers->has_results)
		return 0;
	pthread_mutex_lock(&workers->lock);
	struct queue done = workers->done;
	workers->done = (struct queue){ 0 };
	workers->has_results = false;
	pthread_mutex_unlock(&workers->lock);

	for (struct job *job; (job = queue_pop(&done));) {
		int finished = job->type->finish ? job->type->finish(job) : 0;

		r = r < 0 ? r : finished;
		job->type->free(job);
	}
	return r;
}

static bool is_stalled(const struct lane *lane)
{
	return lane->busy_since && clock_now() - lane->busy_since > stalled_after[lane->class];
}

/* A device that stalls one class of job stalls the others too. */
static bool device_is_stalled(const struct workers *workers, uint64_t device)
{
	for (const struct lane *lane = workers->lanes; lane; lane = lane->next)
		if (lane->device == device && is_stalled(lane))
			return true;
	return false;
}

bool workers_are_busy(struct workers *workers)
{
	pthread_mutex_lock(&workers->lock);
	bool busy = workers->done.first;
	for (const struct lane *lane = workers->lanes; lane && !busy; lane = lane->next)
		busy = !device_is_stalled(workers, lane->device);
	pthread_mutex_unlock(&workers->lock);
	return busy;
}

bool workers_lane_is_stalled(struct workers *workers, enum job_class class, uint64_t device)
{
	pthread_mutex_lock(&workers->lock);
	const struct lane *lane = *find_lane(workers, class, device);
	bool stalled = lane && is_stalled(lane);
	pthread_mutex_unlock(&workers->lock);
	return stalled;
}

bool worker_is_stopping(const struct worker *worker)
{
	return worker->workers->stopping;
}

static void close_handle(struct job *job, const struct worker *worker _unused_)
{
	closep(&((struct handle *)job)->fd);
}

static void free_handle(struct job *job)
{
	struct handle *handle = (struct handle *)job;

	closep(&handle->fd);
	handle->workers->n_handles--;
	free(handle);
}

struct handle *handle_new(struct workers *workers, uint64_t device)
{
	static const struct job_type closing = { JOB_READ, close_handle, NULL, free_handle };

	if (workers->n_handles == workers->handles_max)
		return NULL;
	struct handle *handle = malloc(sizeof(*handle));
	if (!handle)
		return NULL;
	*handle = (struct handle){ { &closing }, workers, -1, device, 1 };
	workers->n_handles++;
	return handle;
}

struct handle *handle_ref(struct handle *handle)
{
	if (handle)
		handle->references++;
	return handle;
}

void handle_unref(struct handle *handle)
{
	if (!handle || --handle->references > 0)
		return;
	if (handle->fd < 0 || handle->workers->stopping)
		free_handle(&handle->closing);
	else
		workers_submit(handle->workers, &handle->closing, handle->device);
}
