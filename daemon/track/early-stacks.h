/*
 * Shows the stacks of Java and Node.js to their readers as soon as they are drained. By their turn,
 * some code has moved, and a process may have ended. Like the prefetch, this changes nothing.
 */
#pragma once

#include "drain/drain.h"
#include "track/context.h"

/* @chunk is of a ring of samples. Returns 0 or -ENOMEM. */
int early_stacks_show(const struct track_context *context, const struct idmap *sources,
		      const struct chunk *chunk);
