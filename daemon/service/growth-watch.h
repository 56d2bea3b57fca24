/* For the metrics: the processes whose resident memory grows fastest. */
#pragma once

#include "answers/outlook.h"
#include "base/clock.h"

/* It is to be updated this often. */
#define GROWTH_WATCH_PAUSE (5 * SECOND)

/* Few, since each pid is a time series of its own. */
#define GROWTH_LEADERS_MAX 5

struct growth_leader {
	const struct process *process; /* NULL after the last. */
	double bytes_per_second;
	struct limit_outlook limit;
};

/* It starts zeroed. */
struct growth_watch {
	struct idmap by_pid;
	struct growth_leader leaders[GROWTH_LEADERS_MAX]; /* Valid until the model changes. */
};

void growth_watch_done(struct growth_watch *watch);

/* Takes the model's readings, and finds the leaders anew. Without memory, it leaves some out. */
void growth_watch_update(struct growth_watch *watch, const struct model *model, uint64_t now);
