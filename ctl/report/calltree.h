/*
 * Profiles as the page has them: one tree of calls, and rows of sums that refer to its nodes.
 *
 * A profile and its baseline share the tree, so that the page can compare them node by node. A
 * branch that is cut is summed in an "[other]" child of what remains, so no total changes.
 */
#pragma once

#include "report/page-data.h"

struct calltree_source {
	const struct profile *profile;
	const struct profile *baseline; /* May be NULL. It is cut in the same places. */
	uint32_t n_slices;
	unsigned shift; /* Slices are already merged in runs of 1 << this. */
};

/* Writes an object. Light branches are merged into "[other]", and slices, until it has room. */
void encode_calltree(struct page_data *data, const struct calltree_source *source);
