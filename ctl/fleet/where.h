/*
 * Filters as SQL. So that they mean just what they do on one host, the server lists a column's
 * distinct values, the local filters judge them, and the verdict goes back as a list of hashes.
 */
#pragma once

#include "fleet/question.h"

/* The condition that a row's labels are those of @scope. */
void sql_put_labels(struct buffer *sql, const struct scope *scope);

/* The condition on @table's rows for the filters of @scope that it has columns for. */
int question_where(struct question *question, const struct scope *scope, enum table_id table,
		   const char **ret, struct mmapd_error *err);
