/*
 * What a command that reads the fleet's database starts from: the server, and the filters of its
 * command line.
 *
 * A scope is the part of the data that one side of an answer is made from. A query has one, and
 * perhaps a second for its baseline. SQL text that is built for it lasts as long as the query.
 */
#pragma once

#include "fleet/labels.h"
#include "fleet/schema.h"

/* clang-format off */
#define FLEET_QUERY_OPTIONS \
	CLICKHOUSE_OPTIONS, \
	{ "host", 0, "NAME", "Only this host, or those that match a shell pattern" }, \
	{ "label", 0, "KEY=VALUE", "Only what was shipped with this label; repeatable" }
#define BASELINE_LABEL_OPTION \
	{ "baseline-label", 0, "KEY=VALUE", "Show what changed against what has this label" }
/* clang-format on */

/* The part of the fleet's data that an answer, or its baseline, is made from. */
struct query_scope {
	const char *name; /* "window", "baseline" */
	struct selection selection;
	struct labels labels;
};

struct fleet_query {
	struct clickhouse db;
	const char *host;
	struct query_scope scope;
	ARRAY(char *) kept;
};

/* These two say what is wrong, and return the exit status. @query starts zeroed. */
int fleet_query_open(struct fleet_query *query, const struct invocation *invocation);

/* Reads --baseline and --baseline-label. *@ret has no name if neither was given. */
int fleet_query_baseline(struct fleet_query *query, const struct invocation *invocation,
			 struct query_scope *ret);

void fleet_query_done(struct fleet_query *query);

/* Takes the contents of @text, which then last as long as @query. NULL when out of memory. */
const char *fleet_query_keep(struct fleet_query *query, struct buffer *text);
