/*
 * What an address held: at a moment, last before it, or ever.
 *
 * The model knows only what is mapped now. So for anything else, the resolver replays the process's
 * life, and notes each mapping that comes to the address or leaves it. An address's occupants are
 * in order of time, and only the last can still be there.
 */
#pragma once

#include "answers/occupant.h"
#include "replay/moment.h"

/* Nothing is mapped below this unless vm.mmap_min_addr is 0, so only a history searches there. */
#define NULL_PAGE_END 4096

struct resolution {
	uint64_t address;
	bool mapped;   /* Then its last occupant is still there. */
	bool searched; /* There is nothing left to find out. */
	bool certain;
	ARRAY(struct occupant) occupants; /* Oldest first. */
};

struct resolver {
	const char *dir;
	struct moment *moment;
	uint64_t since; /* Wall time before which nothing is searched; 0 for the process's start. */
	bool history;	/* Every occupant, not just the last. */
	progress_sink tell; /* May be NULL. */
	void *tell_context;
	ARRAY(struct resolution) resolutions;
	struct coverage coverage; /* Of all answers, without a list of gaps. */
};

/* Returns 0 or -ENOMEM. */
int resolver_add(struct resolver *resolver, uint64_t address);

/* A mapped address is answered from the moment. For others it reads back to the last occupant. */
int resolver_run(struct resolver *resolver, struct mmapd_error *err);
void resolver_done(struct resolver *resolver);

/* Each address has a row for every occupant, or one without any. It starts zeroed. */
struct resolver_row {
	const struct resolution *resolution;
	const struct occupant *occupant;
	bool certain;
	size_t next_resolution, next_occupant;
};

bool resolver_next_row(const struct resolver *resolver, struct resolver_row *row);
