#include "snapshot/proc-readers.h"

#include <assert.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"

/* The main thread is woken for a batch, and in time to refill the queue. */
#define WAKE_EVERY 32

struct proc_readers {
	struct broker *broker;
	struct work_queue *queue;
	int wake_fd;
	size_t n_finished; /* Under the queue's lock. */
};

static void take_snapshot(void *context, struct work *work, unsigned thread)
{
	const struct proc_readers *readers = context;

	proc_snapshot_take((struct proc_snapshot *)work,
			   broker_channel(readers->broker, BROKER_PROC + thread));
}

static void wake_main_thread(void *context, const struct work *work, bool is_last)
{
	const struct proc_snapshot *snapshot = (const struct proc_snapshot *)work;
	struct proc_readers *readers = context;

	/* Any other snapshot can wait for the drain's next pass. */
	if ((snapshot->what & (READ_MAPS | READ_LIST)) &&
	    (++readers->n_finished % WAKE_EVERY == 0 || is_last))
		eventfd_write(readers->wake_fd, 1);
}

int proc_readers_start(struct broker *broker, int wake_fd, struct proc_readers **ret)
{
	_cleanup_free_ struct proc_readers *readers = malloc(sizeof(*readers));
	if (!readers)
		return -ENOMEM;
	*readers = (struct proc_readers){ .broker = broker, .wake_fd = wake_fd };

	const struct work_queue_setup setup = {
		.name = "mmapd-proc",
		.threads = BROKER_PROC_CHANNELS,
		.threads_per_lane = BROKER_PROC_CHANNELS,
		.run = take_snapshot,
		.on_done = wake_main_thread,
		.context = readers,
	};
	int r = work_queue_new(&setup, &readers->queue);
	if (r == 0)
		*ret = take_ptr(&readers);
	return r;
}

void proc_readers_free(struct proc_readers *readers)
{
	if (!readers)
		return;
	if (work_queue_close(readers->queue))
		broker_cancel(readers->broker);
	work_queue_join(readers->queue, 0);
	work_queue_free(readers->queue);
	free(readers);
}

void proc_readers_ask(struct proc_readers *readers, struct proc_snapshot *snapshot, bool urgent)
{
	_unused_ int r =
		work_queue_submit(readers->queue, &snapshot->work, (struct lane_id){ 0 }, urgent);

	assert(r == 0); /* There is only one lane. */
}

struct proc_snapshot *proc_readers_collect(struct proc_readers *readers)
{
	return (struct proc_snapshot *)work_queue_collect(readers->queue);
}
