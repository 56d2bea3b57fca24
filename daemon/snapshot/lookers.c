#include "snapshot/lookers.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"

/* The main thread is woken for a batch, and in time to refill the queue. */
#define WAKE_EVERY 32

struct queue {
	struct look *first, *last;
};

struct looker {
	struct lookers *lookers;
	struct broker_channel *channel;
	pthread_t thread;
};

struct lookers {
	struct broker *broker;
	int wake_fd;
	struct looker threads[BROKER_PROC_CHANNELS];
	size_t n_threads;

	pthread_mutex_t lock; /* Guards the rest. */
	pthread_cond_t has_work;
	struct queue waiting, finished;
	size_t n_busy, n_finished;
	bool stop;
};

static void queue_append(struct queue *queue, struct look *look)
{
	look->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = look;
	queue->last = look;
}

static void *looker_run(void *context)
{
	struct looker *looker = context;
	struct lookers *lookers = looker->lookers;

	pthread_mutex_lock(&lookers->lock);
	while (!lookers->stop) {
		struct look *look = lookers->waiting.first;
		if (!look) {
			pthread_cond_wait(&lookers->has_work, &lookers->lock);
			continue;
		}
		lookers->waiting.first = look->next;
		lookers->n_busy++;
		pthread_mutex_unlock(&lookers->lock);

		look_take(look, looker->channel);

		pthread_mutex_lock(&lookers->lock);
		lookers->n_busy--;
		queue_append(&lookers->finished, look);
		/* Any other look can wait for the drain's next pass. */
		if ((look->what & (LOOK_MAPS | LOOK_LIST)) &&
		    (++lookers->n_finished % WAKE_EVERY == 0 || !lookers->waiting.first))
			eventfd_write(lookers->wake_fd, 1);
	}
	pthread_mutex_unlock(&lookers->lock);
	return NULL;
}

int lookers_start(struct broker *broker, int wake_fd, struct lookers **ret)
{
	struct lookers *lookers = malloc(sizeof(*lookers));
	if (!lookers)
		return -ENOMEM;

	*lookers = (struct lookers){
		.broker = broker,
		.wake_fd = wake_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
	};
	for (unsigned i = 0; i < BROKER_PROC_CHANNELS; i++) {
		struct looker *looker = &lookers->threads[i];

		looker->lookers = lookers;
		looker->channel = broker_channel(broker, BROKER_PROC + i);
		int r = -pthread_create(&looker->thread, NULL, looker_run, looker);
		if (r < 0) {
			lookers_free(lookers);
			return r;
		}
		lookers->n_threads++;
	}
	*ret = lookers;
	return 0;
}

void lookers_free(struct lookers *lookers)
{
	if (!lookers)
		return;

	pthread_mutex_lock(&lookers->lock);
	lookers->stop = true;
	if (lookers->n_busy > 0)
		broker_cancel(lookers->broker);
	pthread_cond_broadcast(&lookers->has_work);
	pthread_mutex_unlock(&lookers->lock);
	for (size_t i = 0; i < lookers->n_threads; i++)
		pthread_join(lookers->threads[i].thread, NULL);
	free(lookers);
}

void lookers_ask(struct lookers *lookers, struct look *look, bool urgent)
{
	pthread_mutex_lock(&lookers->lock);
	if (urgent && lookers->waiting.first) {
		look->next = lookers->waiting.first;
		lookers->waiting.first = look;
	} else {
		queue_append(&lookers->waiting, look);
	}
	pthread_cond_signal(&lookers->has_work);
	pthread_mutex_unlock(&lookers->lock);
}

struct look *lookers_collect(struct lookers *lookers)
{
	pthread_mutex_lock(&lookers->lock);
	struct look *first = take_ptr(&lookers->finished.first);
	pthread_mutex_unlock(&lookers->lock);
	return first;
}
