/*
 * Profiles as the page has them: one tree of calls, and rows of sums that refer to its nodes.
 *
 * A profile and its baseline share the tree, so that the page can compare them node by node. A
 * branch that is cut is summed in an "[other]" child of what remains, so no total changes. A node
 * stands for all lines of a function, and shows the one with the most weight there.
 */
#pragma once

#include "report/page-data.h"

/* Writes an object. Light branches are merged into "[other]", and slices, until it has room. */
void encode_calltree(struct page_data *data, const struct report *report);
