/*
 * A thread that inherited an event, and was then attached to as well, reports everything twice. For
 * each thread, CPU and probe, this lets through only the source that spoke first.
 */
#pragma once

#include "decode/record.h"

struct twins {
	const struct idmap *sources;
	struct idmap threads;
};

void twins_done(struct twins *twins);

/* Takes records in order. Returns 1 for one that is to be dropped, else 0 or -ENOMEM. */
int twins_repeats(struct twins *twins, const struct record *record);
