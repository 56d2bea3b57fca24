/* Makes files durable in a thread of its own, so that a slow disk holds up no event. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define SYNCER_QUEUE_SIZE 16

struct syncer {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	pthread_t thread;
	int queue[SYNCER_QUEUE_SIZE];
	size_t n_queued;
	int error;
	bool running, stopping;
};

void syncer_init(struct syncer *syncer);

/* Waits for what was asked for. */
void syncer_done(struct syncer *syncer);

/* Borrows @fd. If the disk is far behind, or resources are short, the kernel is left to it. */
void syncer_request(struct syncer *syncer, int fd);

/* Returns the negative errno of a sync that has failed since the last call, or 0. */
int syncer_take_error(struct syncer *syncer);
