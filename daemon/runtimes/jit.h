/*
 * Follows the perf-PID.map of each process that has generated code. Workers read what has been
 * added as soon as inotify tells of it. Events settle some way behind the clock, so each reading
 * waits as a batch (jit-batch.h) until they reach the time at which it was written.
 *
 * No stack gets names that may be out of date: it waits until the map has been read up to its time,
 * or else the names are forgotten.
 */
#pragma once

#include <stdatomic.h>

#include "base/idmap.h"
#include "files/workers.h"
#include "model/model.h"

/* On a host with more names, the process with the most loses them. */
#define JIT_HOST_NAMES_MAX 98304

struct jits {
	struct workers *workers;
	struct pool *pool;
	int watcher;
	struct idmap by_pid;	    /* Those of living processes. */
	struct follower *followers; /* All, as a list. */
	atomic_size_t buffered;	    /* Bytes read and not yet sent. */
	uint64_t next_due;	    /* No batch has anything to send before this. */
	uint64_t contested_at;	    /* When addresses were last seen to be used again. */
	bool is_finishing;
};

/* It borrows @workers and @pool. */
void jits_start(struct jits *jits, struct workers *workers, struct pool *pool);
void jits_done(struct jits *jits);

/* @process has memory for generated code, or has just run some. */
int jits_follow(struct jits *jits, const struct process *process, bool is_running);

/* Takes note of forks, execs and exits. */
int jits_observe(struct jits *jits, const struct model *model, const struct event *event);

/* Before a stack of @process is logged at @time. Returns 0, -ENOMEM, or -EAGAIN if it @may_wait. */
int jits_await(struct jits *jits, const struct process *process, uint64_t time, bool may_wait);

/* Sends the events that are due by @time. Call it before any other event, from @next_due on. */
int jits_send(struct jits *jits, const struct model *model, uint64_t time, struct event_sink sink);

/* How soon the next step should come. The sooner, the fewer samples lose a contested name. */
uint64_t jits_step_pause(const struct jits *jits);

int jits_step(struct jits *jits, const struct model *model, uint64_t time, struct event_sink sink);

/* Has every map read once more. */
void jits_finish(struct jits *jits);
bool jits_pending(const struct jits *jits);
