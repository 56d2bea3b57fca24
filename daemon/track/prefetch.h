/*
 * A first pass over the records, as soon as they are drained and in no order. A process that lives
 * for a moment is gone by its turn, and so may be its files and, without BPF, its cgroup. This only
 * asks for things, and changes nothing in the model.
 */
#pragma once

#include "drain/drain.h"
#include "track/discovery.h"
#include "track/early-stacks.h"

struct prefetch {
	struct discovery *discovery;
	struct idmap
		children; /* Those whose forks were drained, and have yet to have their turn. */
	pid_list young;	  /* Programs whose cgroup is read if they last another pass. */
	uint64_t young_until;
	struct known_execs execs;
	bool reads_cgroups;
};

void prefetch_done(struct prefetch *prefetch);

int prefetch_run(struct prefetch *prefetch, const struct chunk *chunks, uint64_t until);
