/*
 * The fleet's samples as a profile. The server sums them by stack id; stacks and names are then
 * fetched once each, and only for what is shown.
 *
 * Replies are untrusted. A malformed one is an error, and a stack or name that the database lacks
 * gets a placeholder, so that the totals still hold.
 */
#pragma once

#include "base/idmap.h"
#include "fleet/host-coverage.h"
#include "profile/profile.h"

/* The rows of the profiles table that a scope takes. */
struct sample_extent {
	const char *where;
	uint64_t since, until; /* Wall time of the first sample and the last. */
	uint64_t samples, cpu;
	bool has_dumped_names, has_unread;
	struct host_coverage coverage;
};

/* For sums of @what that reach from @since to @until. */
void say_if_widened(const struct query_scope *scope, const char *what, uint64_t since,
		    uint64_t until);

/* Also says how many hosts answered, and if the window had to be widened. */
int profiles_measure(struct fleet_query *query, const struct query_scope *scope,
		     struct sample_extent *ret, struct mmapd_error *err);

/* The same without the coverage, and so also where no host takes samples. */
int profiles_measure_rows(struct fleet_query *query, const struct query_scope *scope,
			  struct sample_extent *ret, struct mmapd_error *err);

/* How to group stacks, besides by their functions. */
struct stack_grouping {
	const char *tag; /* An expression of a row, for the owner's tag. */
	bool by_thread;
	uint64_t limit; /* Only so many of the largest groups; 0 for all. */
};

int profiles_fetch(struct fleet_query *query, const struct sample_extent *extent,
		   const struct stack_grouping *grouping, struct profile *ret,
		   struct mmapd_error *err);

/*
 * Adds to @profile the sums that the last query returned: rows of a stack's id, a tag, a comm, a
 * count and a weight. Those stacks are used since @since.
 */
int profiles_add_sums(struct fleet_query *query, struct cursor sums, uint64_t since,
		      struct profile *profile, struct mmapd_error *err);

/* A function of the database, and its place in a profile once it has been named. */
struct function_ref {
	uint64_t id;
	uint32_t index;
};

/*
 * Adds the functions with these ids to @profile, and fills in their indexes. It sorts @functions,
 * which are used since @since, by id.
 */
int profiles_name(struct fleet_query *query, struct function_ref **functions, size_t n,
		  uint64_t since, struct profile *profile, struct mmapd_error *err);
