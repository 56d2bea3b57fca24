/*
 * A thread that inherited an event, and was then attached to as well, reports everything twice. For
 * each thread, CPU and probe, this lets through only the source that spoke first.
 */
#pragma once

#include "decode/record.h"

struct dedup {
	const struct idmap *sources;
	struct idmap threads;
};

void dedup_done(struct dedup *dedup);

/* Takes records in order. Returns 1 for one that is to be dropped, else 0 or -ENOMEM. */
int dedup_is_repeat(struct dedup *dedup, const struct record *record);
