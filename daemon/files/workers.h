/*
 * The threads that touch files. Jobs wait in a work queue, in one lane (a FIFO) for each device and
 * class, and a lane runs one job at a time. There are more threads than classes, so a file system
 * that has stopped answering always leaves one for the others. Only run() is called outside the
 * main thread.
 */
#pragma once

#include "base/cleanup.h"
#include "broker/broker.h"
#include "util/work-queue.h"

/* In order of urgency. */
enum job_class {
	JOB_INSPECT, /* Events wait for it. */
	JOB_READ,    /* Samples may wait for it. */
	JOB_STORE,   /* It may read a whole file. */
};

/* For lanes that belong to no one device. */
#define DEVICE_OF_STORE 0
#define DEVICE_OF_JIT_MAPS UINT64_MAX
#define DEVICE_OF_LARGE_FILES (UINT64_MAX - 1)
#define DEVICE_OF_HEAP_PROBES (UINT64_MAX - 2)
#define DEVICE_OF_LINES (UINT64_MAX - 3)
/* One for each, since opening the memory waits for an exec, which can hang. */
#define DEVICE_OF_READER(pid) (UINT64_MAX - 4 - (pid))

struct job;
struct workers;

struct worker {
	struct workers *workers;
	struct broker_channel *channel;
};

struct job_type {
	enum job_class class;
	void (*run)(struct job *job, const struct worker *worker);
	int (*finish)(struct job *job); /* Takes the result. May be NULL. */
	void (*free)(struct job *job);	/* Whether or not it has run. */
};

/* The first member of each kind of job. */
struct job {
	struct work work;
	const struct job_type *type;
};

int workers_new(struct broker *broker, struct workers **ret);

/*
 * Drops the jobs that have not started, and waits a moment for the rest. Returns false if one is
 * stuck: whatever its run() uses must then never be freed. Accepts NULL.
 */
bool workers_stop(struct workers *workers);

/* Only after workers_stop() has returned true. */
void workers_free(struct workers *workers);

/* Takes over @job, and frees it on failure. Returns 0 or -ENOMEM. */
int workers_submit(struct workers *workers, struct job *job, uint64_t device);

/* See work_queue_batch(). */
void workers_batch(struct workers *workers, bool begins);

/* Finishes and frees the jobs that have run. Cheap when there are none. */
int workers_collect(struct workers *workers);

/* Whether a job has yet to be collected, not counting those in a lane that is stalled. */
bool workers_are_busy(struct workers *workers);

/* Whether that lane's job has been running for so long that nobody should wait for it. */
bool workers_lane_is_stalled(struct workers *workers, enum job_class class, uint64_t device);

/* For long jobs, which should give up then. */
bool worker_is_stopping(const struct worker *worker);

/* The same, as a callback. */
static inline bool worker_cancels(const void *worker)
{
	return worker_is_stopping(worker);
}

/*
 * A descriptor that is kept for a while, and lent to jobs. Even close() can wait for a file system,
 * so the last reference leaves that to a worker. References are counted by the main thread.
 */
struct handle {
	struct job closing;
	struct workers *workers;
	int fd; /* -1 until a job has opened it. */
	uint64_t device;
	size_t references;
};

#define HANDLES_MAX 256

/* NULL if there are too many already. The caller must then do without. */
struct handle *handle_new(struct workers *workers, uint64_t device);

/* For one that will be kept for long: NULL unless half of them are left. */
struct handle *handle_new_if_plenty(struct workers *workers, uint64_t device);

/* Both accept NULL. */
struct handle *handle_ref(struct handle *handle);
void handle_unref(struct handle *handle);
