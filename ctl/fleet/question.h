/* What the commands that ask the fleet share: the server, the filters, and who answered. */
#pragma once

#include "base/clock.h"
#include "labels.h"
#include "schema.h"

#define SILENT_AFTER (10 * MINUTE)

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

/* The condition that a row's labels are those of @scope. */
void sql_put_labels(struct buffer *sql, const struct scope *scope);

/* The condition on @table's rows for the filters of @scope that it has columns for. */
int question_where(struct question *question, const struct scope *scope, enum table_id table,
		   const char **ret, struct mmapd_error *err);

struct turnout {
	uint64_t hosts;	   /* That meet the filters. */
	uint64_t answered; /* Of those, the ones whose logs reach into the window. */
	uint64_t silent;   /* Of those, the ones whose logs end well before it does. */
	uint64_t gaps, hosts_with_gaps;
};

/*
 * Says how many hosts answered, and which gaps touch the answer. -ERANGE if none did; -ENOMSG if
 * samples are needed and none was taking any.
 */
int question_say_turnout(struct question *question, const struct scope *scope, bool needs_samples,
			 struct turnout *ret, struct mmapd_error *err);

static inline const char *plural(uint64_t n)
{
	return n == 1 ? "" : "s";
}
