/*
 * The address ranges of one process about which the model may be wrong, each with the time until
 * which it may have changed unseen.
 *
 * A gap marks the whole space dirty. Each later record cleans the range that it overwrites. So a
 * range that is still dirty after a reading of /proc has not changed during that reading, and can
 * be copied from it, however busy the process was.
 *
 * The ranges are disjoint, and a range's time never goes back. The set starts zeroed.
 */
#pragma once

#include "model/space.h"

struct dirty_ranges {
	struct space space; /* A range's time is its mapping's birth. */
};

#define DIRTY_FOREACH_IN(dirty, from, to, each) SPACE_FOREACH_IN(&(dirty)->space, from, to, each)

static inline uint64_t dirty_until(const struct mapping *range)
{
	return range->born;
}

static inline bool dirty_any(const struct dirty_ranges *dirty)
{
	return dirty->space.root;
}

void dirty_clear(struct dirty_ranges *dirty);

bool dirty_overlaps(const struct dirty_ranges *dirty, uint64_t start, uint64_t end);

/* These return 0 or -ENOMEM. */
int dirty_add(struct dirty_ranges *dirty, uint64_t start, uint64_t end, uint64_t until);
int dirty_add_all(struct dirty_ranges *dirty, const struct dirty_ranges *other);
int dirty_remove(struct dirty_ranges *dirty, uint64_t start, uint64_t end);

/* Whatever is dirty may have changed until @until. */
int dirty_renew(struct dirty_ranges *dirty, uint64_t until);

/* Removes the ranges that have held still since @time. */
int dirty_remove_until(struct dirty_ranges *dirty, uint64_t time);
