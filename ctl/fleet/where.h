/*
 * Filters as SQL. So that they mean just what they do on one host, the server lists a column's
 * distinct values, the local filters test them, and the result goes back as a list of hashes.
 */
#pragma once

#include "fleet/query.h"

/* The condition that a row's labels are those of @scope. */
void sql_put_labels(struct buffer *sql, const struct query_scope *scope);

/* The condition on @table's rows for the filters of @scope that it has columns for. */
int fleet_query_where(struct fleet_query *query, const struct query_scope *scope,
		      enum table_id table, const char **ret, struct mmapd_error *err);
