/* The fleet's samples, summed by the server and named here. */
#pragma once

#include "base/idmap.h"
#include "fleet/turnout.h"
#include "profile/profile.h"

/* The rows of the profiles table that a scope takes. */
struct extent {
	const char *where;
	uint64_t since, until; /* Wall time of the first sample and the last. */
	uint64_t samples, cpu;
	struct turnout turnout;
};

/* Also says how many hosts answered, and if the window had to be widened. */
int profiles_measure(struct question *question, const struct scope *scope, struct extent *ret,
		     struct mmapd_error *err);

/* How to group stacks, besides by their functions. */
struct grouping {
	const char *tag; /* An expression of a row, for the owner's tag. */
	bool by_thread;
	uint64_t limit; /* Only so many of the largest groups; 0 for all. */
};

int profiles_fetch(struct question *question, const struct extent *extent,
		   const struct grouping *grouping, struct profile *ret, struct mmapd_error *err);

/* A function of the database, and its place in a profile once it has been named. */
struct named {
	uint64_t id;
	uint32_t index;
};

/*
 * Adds the functions with these ids to @profile, and fills in their indexes. It sorts @functions,
 * which are used since @since, by id.
 */
int profiles_name(struct question *question, struct named **functions, size_t n, uint64_t since,
		  struct profile *profile, struct mmapd_error *err);
