#include "files/file-watch.h"

#include <unistd.h>

#include "base/macro.h"

/* A file that is written without end must not keep the main thread reading. */
#define READS_MAX 16

int watcher_open(void)
{
	return inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

int watcher_add(struct broker_channel *channel, int watcher, int fd, uint32_t mask)
{
	int watch = watcher < 0 ? 0 : broker_watch(channel, watcher, fd, mask);

	return MAX(watch, 0);
}

void watcher_remove(int watcher, int watch)
{
	if (watch)
		inotify_rm_watch(watcher, watch);
}

static void note(struct fired_watches *fired, int watch)
{
	if (watch_has_fired(fired, watch))
		return;
	if (watch < 0 || fired->n == FIRED_WATCHES_MAX)
		fired->overflowed = true;
	else
		fired->watches[fired->n++] = watch;
}

bool watcher_read(int watcher, struct fired_watches *fired)
{
	for (int reads = 0; watcher >= 0 && reads < READS_MAX; reads++) {
		/* Only files are watched, so no name follows an event. */
		_Alignas(struct inotify_event) char bytes[256 * sizeof(struct inotify_event)];

		ssize_t size = read(watcher, bytes, sizeof(bytes));
		for (ssize_t at = 0; at < size; at += (ssize_t)sizeof(struct inotify_event))
			note(fired, ((const struct inotify_event *)(bytes + at))->wd);
		if (size < (ssize_t)sizeof(bytes))
			break;
	}
	return fired->n > 0 || fired->overflowed;
}

bool watch_has_fired(const struct fired_watches *fired, int watch)
{
	for (unsigned i = 0; i < fired->n; i++)
		if (fired->watches[i] == watch)
			return true;
	return fired->overflowed && watch;
}
