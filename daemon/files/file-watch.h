/* inotify, on descriptors. Unlike a descriptor, a watch keeps no file system from unmounting. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/inotify.h>

#include "broker/broker.h"

/* Negative if inotify cannot be had; the other functions then watch nothing. */
int watcher_open(void);

/* For workers. Returns the watch, which is above 0; or 0. */
int watcher_add(struct broker_channel *channel, int watcher, int fd, uint32_t mask);
void watcher_remove(int watcher, int watch);

#define FIRED_WATCHES_MAX 64

/* It starts zeroed. */
struct fired_watches {
	int watches[FIRED_WATCHES_MAX];
	unsigned n;
	bool overflowed; /* Any watch may have fired. */
};

/* Returns whether any watch has fired since the last call. */
bool watcher_read(int watcher, struct fired_watches *fired);
bool watch_has_fired(const struct fired_watches *fired, int watch);
