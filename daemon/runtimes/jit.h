/*
 * Follows the perf-PID.map of each process that has generated code. Lines carry no time, so new
 * ones are dated to the last moment at which they were known not to be there. Events settle some
 * way behind the clock, which lets a name reach the log before the samples that need it.
 */
#pragma once

#include <stdatomic.h>

#include "base/idmap.h"
#include "files/workers.h"
#include "model/model.h"

/* A process with more names loses those that it has; on a host with more, the one with most. */
#define JIT_PROCESS_NAMES_MAX 65536
#define JIT_HOST_NAMES_MAX 98304

struct jits {
	struct workers *workers;
	struct pool *pool;
	int watcher;
	struct idmap by_pid;	    /* Those of living processes. */
	struct follower *followers; /* All, as a list. */
	atomic_size_t buffered;	    /* Bytes read and not yet sent. */
	uint64_t stepped_at, round; /* The clock at the last step, and since the one before. */
	bool is_finishing;
};

/* It borrows @workers and @pool. */
void jits_start(struct jits *jits, struct workers *workers, struct pool *pool);
void jits_done(struct jits *jits);

/* @process has memory for generated code, or has just run some. */
int jits_follow(struct jits *jits, const struct process *process, bool is_running);

/* Takes note of forks, execs and exits. */
int jits_observe(struct jits *jits, const struct model *model, const struct event *event);

int jits_step(struct jits *jits, const struct model *model, uint64_t time, struct event_sink sink);

/* Has every map read once more. */
void jits_finish(struct jits *jits);
bool jits_pending(const struct jits *jits);
