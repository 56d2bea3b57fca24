/*
 * The functions of a profile, ordered by their share of it, or by the change in that share.
 *
 * Shares are compared rather than sums, so that windows of different length and load can be. Ties
 * go by name, so the order does not depend on that of the stacks.
 */
#pragma once

#include "profile/profile.h"

/* A stack counts as its leaf's @self, and once in the @total of each function on it. */
struct profile_sums {
	uint64_t self, total; /* Counts. */
	uint64_t self_weight, total_weight;
};

struct ranking_row {
	const char *function, *object; /* Borrowed. */
	struct profile_sums now, baseline;
	const struct profile_function *details; /* Borrowed too; may be NULL. */
};

/* Functions with their sums. It starts zeroed; a caller that has sums already fills it by hand. */
struct ranking {
	enum profile_type type;
	ARRAY(struct ranking_row) rows;
	uint64_t count, weight; /* Of all stacks. */
	uint64_t baseline_count, baseline_weight;
	bool has_baseline;
};

enum ranking_order {
	RANK_BY_SELF,
	RANK_BY_TOTAL,
};

void ranking_done(struct ranking *ranking);

/*
 * A row for each function of either profile, matched as by profile_find_function(). @baseline may
 * be NULL, and else has the type of @profile.
 */
int profile_rank(const struct profile *profile, const struct profile *baseline,
		 struct ranking *ret);

/*
 * The part that @sums are of all, from 0 to 1. It goes by weight, since the sampling rate can
 * change within a window; if @weight is 0, by count.
 */
double profile_share(const struct profile_sums *sums, enum ranking_order order, uint64_t count,
		     uint64_t weight);

/* Largest share first; with a baseline, the largest change in share, up or down, first. */
void ranking_sort(struct ranking *ranking, enum ranking_order order);

/* By how much the share of @row has changed against the baseline, from -1 to 1. */
double ranking_change(const struct ranking *ranking, const struct ranking_row *row,
		      enum ranking_order order);

/* Whether the luck of sampling can explain that change. */
bool ranking_change_is_noise(const struct ranking *ranking, const struct ranking_row *row,
			     enum ranking_order order);

/* The same two for its weight, such as CPU time. */
int64_t ranking_weight_change(const struct ranking_row *row, enum ranking_order order);
bool ranking_weight_change_is_noise(const struct ranking_row *row, enum ranking_order order);
