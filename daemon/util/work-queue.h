/*
 * A pool of threads for calls that may block, so that the main thread never does.
 *
 * Work waits in lanes. A lane is a FIFO, named by a priority and a key of the caller's choice, such
 * as a device. A free thread takes from the most urgent lane that is within its limits, and lanes
 * of one priority take turns. So work that never returns holds only its own lane's share of the
 * threads.
 *
 * The queue borrows each piece of work from its submission until it is collected or withdrawn.
 * One thread makes all the calls, other than work_queue_is_closed().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WORK_PRIORITY_COUNT 3

/* The first member of whatever is queued. */
struct work {
	struct work *next;
};

/* Zeroed, it names the only lane of a queue that needs just one. */
struct lane_id {
	unsigned priority; /* 0 is the most urgent. */
	uint64_t key;
};

struct work_limits {
	unsigned threads;	/* For this priority and the less urgent ones together. 0: all. */
	uint64_t stalled_after; /* Work that has run for longer counts as stalled. */
};

struct work_queue_setup {
	const char *name; /* Of the threads. At most 15 bytes. */
	unsigned threads, threads_per_lane;
	struct work_limits limits[WORK_PRIORITY_COUNT];
	bool drains_on_close; /* Else work that has not started by then never runs. */

	/* @thread is below @threads, and lets each have resources of its own. */
	void (*run)(void *context, struct work *work, unsigned thread);
	/* Optional. Follows run(), under the queue's lock. @is_last: its lane has no more waiting.
	 */
	void (*on_done)(void *context, const struct work *work, bool is_last);
	void *context;
};

struct work_queue;

/* The threads inherit the caller's capabilities, seccomp filter and signal mask. */
int work_queue_new(const struct work_queue_setup *setup, struct work_queue **ret);

/*
 * Adds @work at the back of its lane, or at the front if it is @urgent. Returns 0 or -ENOMEM.
 * It cannot fail in a queue that uses only one lane.
 */
int work_queue_submit(struct work_queue *queue, struct work *work, struct lane_id id, bool urgent);

/* Takes @work back if it has not started, and returns whether it did. */
bool work_queue_withdraw(struct work_queue *queue, struct work *work, struct lane_id id);

/* Within a batch no thread is woken. Else each small job costs a busy host two context switches. */
void work_queue_batch(struct work_queue *queue, bool begins);

/* Returns the finished work as a list, oldest first. Takes no lock when there is none. */
struct work *work_queue_collect(struct work_queue *queue);

/* Whether work has yet to be collected. A key with a stalled lane, of any priority, is left out. */
bool work_queue_is_busy(struct work_queue *queue);
bool work_queue_lane_is_stalled(struct work_queue *queue, struct lane_id id);

/* Tells the threads to end. Returns whether any is in run(), which the caller may then interrupt.
 */
bool work_queue_close(struct work_queue *queue);
bool work_queue_is_closed(const struct work_queue *queue);

/*
 * Waits for the threads of a closed queue, for at most @timeout unless that is 0. Work that never
 * started can then be collected too. Returns false if a thread is stuck: the queue, and whatever
 * run() uses, must then never be freed.
 */
bool work_queue_join(struct work_queue *queue, uint64_t timeout);

/* Only after work_queue_join() has returned true. */
void work_queue_free(struct work_queue *queue);
