/* One process at one instant: what `maps` and `resolve` are about. */
#pragma once

#include "replay/process.h"

/* It starts zeroed, and must not be moved. */
struct moment {
	struct replay *replay; /* At that instant, and has looked ahead. */
	const struct process *process;
	struct process_id id;
	struct log_time time;
	struct coverage coverage; /* Of this process alone, and without the list of gaps. */
	bool certain;
	/* A kernel log stamp lay this long after its end, so its last moment was taken. */
	uint64_t overshoot;
};

/*
 * @selection's pid names the process. Unless @at has a wall time, the instant is the last in the
 * window at which it was alive. -ESRCH if it was not alive then; -EDOM if @at is outside the
 * window.
 */
int moment_open(struct moment *moment, const char *dir, const struct selection *selection,
		const struct log_time *at, struct mmapd_error *err);
void moment_done(struct moment *moment);
