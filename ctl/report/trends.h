/* Whose resident memory grows, and when it meets its limit, as `usage` reckons it. */
#pragma once

#include "report/report.h"

/* Takes an event that was just applied to @process; for NULL, its state. Returns 0 or -ENOMEM. */
int trends_take(struct memory_trends *trends, const struct replay *replay,
		const struct process *process, const struct event *event);

/* At the end of the window or, if it @has_died, of @process. */
void trends_describe(struct report *report, uint32_t entity, const struct memory_trends *trends,
		     const struct replay *replay, const struct process *process, bool has_died);
