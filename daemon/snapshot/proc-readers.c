#include "snapshot/proc-readers.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"

/* The main thread is woken for a batch, and in time to refill the queue. */
#define WAKE_EVERY 32

struct queue {
	struct proc_snapshot *first, *last;
};

struct proc_reader {
	struct proc_readers *readers;
	struct broker_channel *channel;
	pthread_t thread;
};

struct proc_readers {
	struct broker *broker;
	int wake_fd;
	struct proc_reader threads[BROKER_PROC_CHANNELS];
	size_t n_threads;

	pthread_mutex_t lock; /* Guards the rest. */
	pthread_cond_t has_work;
	struct queue waiting, finished;
	size_t n_busy, n_finished;
	bool stop;
};

static void queue_append(struct queue *queue, struct proc_snapshot *snapshot)
{
	snapshot->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = snapshot;
	queue->last = snapshot;
}

static void *reader_run(void *context)
{
	struct proc_reader *reader = context;
	struct proc_readers *readers = reader->readers;

	pthread_mutex_lock(&readers->lock);
	while (!readers->stop) {
		struct proc_snapshot *snapshot = readers->waiting.first;
		if (!snapshot) {
			pthread_cond_wait(&readers->has_work, &readers->lock);
			continue;
		}
		readers->waiting.first = snapshot->next;
		readers->n_busy++;
		pthread_mutex_unlock(&readers->lock);

		proc_snapshot_take(snapshot, reader->channel);

		pthread_mutex_lock(&readers->lock);
		readers->n_busy--;
		queue_append(&readers->finished, snapshot);
		/* Any other snapshot can wait for the drain's next pass. */
		if ((snapshot->what & (READ_MAPS | READ_LIST)) &&
		    (++readers->n_finished % WAKE_EVERY == 0 || !readers->waiting.first))
			eventfd_write(readers->wake_fd, 1);
	}
	pthread_mutex_unlock(&readers->lock);
	return NULL;
}

int proc_readers_start(struct broker *broker, int wake_fd, struct proc_readers **ret)
{
	struct proc_readers *readers = malloc(sizeof(*readers));
	if (!readers)
		return -ENOMEM;

	*readers = (struct proc_readers){
		.broker = broker,
		.wake_fd = wake_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
	};
	for (unsigned i = 0; i < BROKER_PROC_CHANNELS; i++) {
		struct proc_reader *reader = &readers->threads[i];

		reader->readers = readers;
		reader->channel = broker_channel(broker, BROKER_PROC + i);
		int r = -pthread_create(&reader->thread, NULL, reader_run, reader);
		if (r < 0) {
			proc_readers_free(readers);
			return r;
		}
		readers->n_threads++;
	}
	*ret = readers;
	return 0;
}

void proc_readers_free(struct proc_readers *readers)
{
	if (!readers)
		return;

	pthread_mutex_lock(&readers->lock);
	readers->stop = true;
	if (readers->n_busy > 0)
		broker_cancel(readers->broker);
	pthread_cond_broadcast(&readers->has_work);
	pthread_mutex_unlock(&readers->lock);
	for (size_t i = 0; i < readers->n_threads; i++)
		pthread_join(readers->threads[i].thread, NULL);
	free(readers);
}

void proc_readers_ask(struct proc_readers *readers, struct proc_snapshot *snapshot, bool urgent)
{
	pthread_mutex_lock(&readers->lock);
	if (urgent && readers->waiting.first) {
		snapshot->next = readers->waiting.first;
		readers->waiting.first = snapshot;
	} else {
		queue_append(&readers->waiting, snapshot);
	}
	pthread_cond_signal(&readers->has_work);
	pthread_mutex_unlock(&readers->lock);
}

struct proc_snapshot *proc_readers_collect(struct proc_readers *readers)
{
	pthread_mutex_lock(&readers->lock);
	struct proc_snapshot *first = take_ptr(&readers->finished.first);
	pthread_mutex_unlock(&readers->lock);
	return first;
}
