/* What the commands that ask the fleet share: the server and the filters. */
#pragma once

#include "fleet/labels.h"
#include "fleet/schema.h"

/* clang-format off */
#define QUESTION_OPTIONS \
	CLICKHOUSE_OPTIONS, \
	{ "host", 0, "NAME", "Only this host, or those that match a shell pattern" }, \
	{ "label", 0, "KEY=VALUE", "Only what was shipped with this label; repeatable" }
#define BASELINE_LABEL_OPTION \
	{ "baseline-label", 0, "KEY=VALUE", "Show what changed against what has this label" }
/* clang-format on */

/* The part of the fleet's data that an answer, or its baseline, is made from. */
struct scope {
	const char *name; /* "window", "baseline" */
	struct selection selection;
	struct labels labels;
};

struct question {
	struct clickhouse db;
	const char *host;
	struct scope scope;
	ARRAY(char *) kept;
};

/* These two say what is wrong, and return the exit status. @question starts zeroed. */
int question_open(struct question *question, const struct invocation *invocation);

/* Reads --baseline and --baseline-label. *@ret has no name if neither was given. */
int question_baseline(struct question *question, const struct invocation *invocation,
		      struct scope *ret);

void question_done(struct question *question);

/* Takes the contents of @text, which then last as long as @question. NULL when out of memory. */
const char *question_keep(struct question *question, struct buffer *text);
