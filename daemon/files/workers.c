#include "files/workers.h"

#include <assert.h>
#include <sys/resource.h>

#include "base/clock.h"

#define WORKER_COUNT BROKER_FILE_CHANNELS
#define STORE_JOBS_MAX 2 /* Each can take some 10 MiB. */
#define STOP_TIMEOUT SECOND

_Static_assert(JOB_STORE < WORK_PRIORITY_COUNT, "a job's class is its priority");
_Static_assert(WORKER_COUNT > JOB_STORE + 1, "one device must not be able to hold every thread");

struct workers {
	struct work_queue *queue;
	struct broker *broker;
	size_t n_handles, handles_max;
	struct worker each[WORKER_COUNT];
};

static void run_job(void *context, struct work *work, unsigned thread)
{
	const struct workers *workers = context;
	struct job *job = (struct job *)work;

	job->type->run(job, &workers->each[thread]);
}

int workers_new(struct broker *broker, struct workers **ret)
{
	struct rlimit descriptors = { 0 };

	_cleanup_free_ struct workers *workers = calloc(1, sizeof(*workers));
	if (!workers)
		return -ENOMEM;
	workers->broker = broker;
	getrlimit(RLIMIT_NOFILE, &descriptors);
	workers->handles_max = CLAMP(descriptors.rlim_cur / 16, 4, HANDLES_MAX);
	for (unsigned i = 0; i < WORKER_COUNT; i++)
		workers->each[i] =
			(struct worker){ workers, broker_channel(broker, BROKER_FILES + i) };

	const struct work_queue_setup setup = {
		.name = "mmapd-objects",
		.threads = WORKER_COUNT,
		.threads_per_lane = 1,
		.limits[JOB_INSPECT] = { WORKER_COUNT, 2 * SECOND },
		.limits[JOB_READ] = { WORKER_COUNT - 1, 2 * SECOND },
		.limits[JOB_STORE] = { STORE_JOBS_MAX, 30 * SECOND },
		.run = run_job,
		.context = workers,
	};
	int r = work_queue_new(&setup, &workers->queue);
	if (r == 0)
		*ret = take_ptr(&workers);
	return r;
}

bool workers_stop(struct workers *workers)
{
	if (!workers)
		return true;
	work_queue_close(workers->queue);
	if (!work_queue_join(workers->queue, STOP_TIMEOUT)) {
		broker_keep_channels(workers->broker);
		return false;
	}

	for (struct work *work = work_queue_collect(workers->queue), *next; work; work = next) {
		struct job *job = (struct job *)work;

		next = work->next;
		job->type->free(job);
	}
	return true;
}

void workers_free(struct workers *workers)
{
	if (workers)
		work_queue_free(workers->queue);
	free(workers);
}

int workers_submit(struct workers *workers, struct job *job, uint64_t device)
{
	int r = work_queue_submit(workers->queue, &job->work,
				  (struct lane_id){ job->type->class, device }, false);

	if (r < 0)
		job->type->free(job);
	return r;
}

void workers_batch(struct workers *workers, bool begins)
{
	work_queue_batch(workers->queue, begins);
}

int workers_collect(struct workers *workers)
{
	int r = 0;

	for (struct work *work = work_queue_collect(workers->queue), *next; work; work = next) {
		struct job *job = (struct job *)work;
		int finished = job->type->finish ? job->type->finish(job) : 0;

		r = r < 0 ? r : finished;
		next = work->next;
		job->type->free(job);
	}
	return r;
}

bool workers_are_busy(struct workers *workers)
{
	return work_queue_is_busy(workers->queue);
}

bool workers_lane_is_stalled(struct workers *workers, enum job_class class, uint64_t device)
{
	return work_queue_lane_is_stalled(workers->queue, (struct lane_id){ class, device });
}

bool worker_is_stopping(const struct worker *worker)
{
	return work_queue_is_closed(worker->workers->queue);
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
	*handle = (struct handle){ { .type = &closing }, workers, -1, device, 1 };
	workers->n_handles++;
	return handle;
}

struct handle *handle_new_if_plenty(struct workers *workers, uint64_t device)
{
	return workers->n_handles < workers->handles_max / 2 ? handle_new(workers, device) : NULL;
}

struct handle *handle_ref(struct handle *handle)
{
	if (handle)
		handle->references++;
	return handle;
}

void handle_unref(struct handle *handle)
{
	if (!handle)
		return;
	assert(handle->references > 0);
	if (--handle->references > 0)
		return;
	if (handle->fd < 0 || work_queue_is_closed(handle->workers->queue))
		free_handle(&handle->closing);
	else
		workers_submit(handle->workers, &handle->closing, handle->device);
}
