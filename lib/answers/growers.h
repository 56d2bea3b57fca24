/* The selected processes, each at its last moment in a window, by how fast its resident memory
 * grows. */
#pragma once

#include "answers/usage.h"

/* Of the processes that have ended, only so many of the fastest are kept. */
#define ENDED_GROWERS_MAX 4096

struct grower {
	struct process_id id;
	uint32_t pid;
	struct text *comm; /* May be NULL. */
	bool has_ended;
	struct usage_point last;
	struct memory_rates rates;
	struct outlook outlook;
};

/* It starts zeroed. */
struct growers {
	ARRAY(struct grower) rows; /* Fastest first. */
	uint64_t n_left_out;
};

void growers_done(struct growers *growers);

/* Reads all of @replay. */
int growers_rank(struct replay *replay, struct growers *growers, struct mmapd_error *err);
