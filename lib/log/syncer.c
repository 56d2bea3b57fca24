#include "log/syncer.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"

void syncer_init(struct syncer *syncer)
{
	*syncer = (struct syncer){ .lock = PTHREAD_MUTEX_INITIALIZER,
				   .wake = PTHREAD_COND_INITIALIZER };
}

static void *run(void *argument)
{
	struct syncer *syncer = argument;

	pthread_mutex_lock(&syncer->lock);
	while (syncer->n_queued > 0 || !syncer->stopping) {
		if (syncer->n_queued == 0) {
			pthread_cond_wait(&syncer->wake, &syncer->lock);
			continue;
		}
		int fd = syncer->queue[0];
		memmove(syncer->queue, syncer->queue + 1, --syncer->n_queued * sizeof(int));
		pthread_mutex_unlock(&syncer->lock);

		/* EINVAL: this file system has no such notion. */
		int error = fdatasync(fd) < 0 && errno != EINVAL ? -errno : 0;
		close(fd);

		pthread_mutex_lock(&syncer->lock);
		if (error)
			syncer->error = error;
	}
	pthread_mutex_unlock(&syncer->lock);
	return NULL;
}

/* Not before it is needed: capabilities and seccomp filters are a thread's own. */
static bool start(struct syncer *syncer)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	syncer->running = pthread_create(&syncer->thread, NULL, run, syncer) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return syncer->running;
}

void syncer_request(struct syncer *syncer, int fd)
{
	_cleanup_close_ int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0 || (!syncer->running && !start(syncer)))
		return;
	pthread_mutex_lock(&syncer->lock);
	if (syncer->n_queued < SYNCER_QUEUE_SIZE)
		syncer->queue[syncer->n_queued++] = take_fd(&copy);
	pthread_cond_signal(&syncer->wake);
	pthread_mutex_unlock(&syncer->lock);
}

int syncer_take_error(struct syncer *syncer)
{
	pthread_mutex_lock(&syncer->lock);
	int error = syncer->error;
	syncer->error = 0;
	pthread_mutex_unlock(&syncer->lock);
	return error;
}

void syncer_done(struct syncer *syncer)
{
	if (!syncer->running)
		return;
	pthread_mutex_lock(&syncer->lock);
	syncer->stopping = true;
	pthread_cond_signal(&syncer->wake);
	pthread_mutex_unlock(&syncer->lock);
	pthread_join(syncer->thread, NULL);
	syncer->running = false;
}
