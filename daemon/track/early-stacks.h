/*
 * Shows the stacks of Java and Node.js to their readers as soon as they are drained. By their turn,
 * some code has moved, and a process may have ended. Like the prefetch, this changes nothing.
 */
#pragma once

#include "drain/drain.h"
#include "track/context.h"

/* A stack from after an exec is another program's, and must not reach the former one's reader. */
struct known_execs {
	struct idmap pending; /* By pid, the time of the last one, until that has had its turn. */
	uint64_t until;	      /* Later ones may not have been drained. */
};

/* Forgets those that have had their turn by @now. Returns 0 or -ENOMEM. */
int known_execs_renew(struct known_execs *execs, uint64_t now, uint64_t until);

/* @chunk is of a ring of samples. Returns 0 or -ENOMEM. */
int early_stacks_show(const struct track_context *context, const struct idmap *sources,
		      const struct known_execs *execs, const struct chunk *chunk);
