/* The rows of `objects --stale`, for a report. */
#pragma once

#include "answers/lifetimes.h"
#include "report/entities.h"

/* Functions return 0 or -ENOMEM. */
struct stale_files {
	struct report *report;
	const struct entities *entities;
	struct lifetimes *lifetimes; /* NULL as long as no file is known to have been replaced. */
};

/* As lifetimes_take(). */
int stale_files_take(struct stale_files *files, const struct replay *replay, enum replay_step step,
		     const struct event *event);

/* After replay_look_ahead(). */
int stale_files_finish(struct stale_files *files);
