/*
 * The table of `top` and `fleet top`: a ranking's functions, with their share of the whole and
 * perhaps its change against a baseline.
 *
 * Shares always go by weight. The heading, and the SELF and TOTAL columns, have the names and units
 * of the ranking's type.
 */
#pragma once

#include "cli/options.h"
#include "profile/ranking.h"

#define TOP_TABLE_ROWS 30

/* What the ranking's functions stand for. */
enum top_rows {
	ROWS_OF_FUNCTIONS,
	ROWS_OF_LINES,
	ROWS_OF_OBJECTS,
	ROWS_OF_PROCESSES,
	ROWS_OF_THREADS,
};

struct top_options {
	enum top_rows rows;
	enum ranking_order order;
	uint64_t limit; /* Rows; UINT64_MAX for all. */
	bool json;
	bool certain;			/* For the JSON key. */
	struct selection now, baseline; /* These differ in their windows. */
	bool has_baseline;
};

/* clang-format off */
#define TOP_OPTIONS \
	{ "baseline", 0, "SINCE..UNTIL", "Show what changed against this window" }, \
	{ "sort", 0, "self|total", "Time in the function itself, or with its callees (self)" }, \
	LIMIT_OPTION(TOP_TABLE_ROWS)
/* clang-format on */

/* Reads TOP_OPTIONS. Returns 0, or says what is wrong and returns the exit status. */
int top_read_options(const struct invocation *invocation, struct top_options *ret);

/* Sorts @ranking and prints it on stdout. Returns the exit status. */
int top_print(struct ranking *ranking, const struct top_options *options);
