#include "fleet/where.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/clock.h"
#include "replay/filter.h"

/* Two such lists, each twice, fit in a query of the usual max_query_size. */
#define LIST_MAX 2500

struct column_filter {
	const char *option, *column;
	bool (*takes)(const char *filter, const struct text *value);
	/* A part of the filter that every value which it takes contains, in some letter case. */
	struct slice (*substring)(const char *filter);
};

struct hash_list {
	size_t n;
	struct buffer list;
};

static void hash_list_done(struct hash_list *hashes)
{
	buffer_done(&hashes->list);
}

static bool takes_host(const char *filter, const struct text *host)
{
	return strcmp(filter, host->bytes) == 0 || fnmatch(filter, host->bytes, FNM_NOESCAPE) == 0;
}

/* Outside a pod, the column is empty. */
static bool takes_name(const char *filter, const struct text *name)
{
	return name->size > 0 && selection_takes_name(filter, name);
}

static struct slice no_substring(const char *filter)
{
	return (struct slice){ filter, 0 };
}

static struct slice before_wildcard(const char *filter)
{
	return (struct slice){ filter, strcspn(filter, "*?[") };
}

static struct slice last_component(const char *filter)
{
	const char *slash = strrchr(filter, '/');
	const char *last = slash ? slash + 1 : filter;

	/* These can also be the ends of a prefix that stands for the root. */
	if (strcmp(last, "cgroup") == 0 || strcmp(last, "unified") == 0 || strcmp(last, "0::") == 0)
		return no_substring(filter);
	return slice_of(last);
}

static const struct column_filter by_host = { "host", "host", takes_host, before_wildcard };
static const struct column_filter by_comm = { "comm", "comm", selection_takes_comm, no_substring };
static const struct column_filter by_unit = { "unit", "cgroup", selection_takes_unit,
					      before_wildcard };
static const struct column_filter by_cgroup = { "cgroup", "cgroup", selection_takes_cgroup,
						last_component };
static const struct column_filter by_container = { "container", "cgroup", selection_takes_container,
						   last_component };
static const struct column_filter by_pod = { "pod", "pod", takes_name, before_wildcard };
static const struct column_filter by_namespace = { "namespace", "namespace", takes_name,
						   before_wildcard };

/* Adds to @sql, which is the condition so far. */
static int put_filter(struct fleet_query *query, enum table_id table,
		      const struct column_filter *by, const char *filter, struct buffer *sql,
		      struct mmapd_error *err)
{
	_cleanup_(hash_list_done) struct hash_list taken = { 0 }, left = { 0 };
	_cleanup_(pool_releasep) struct pool *pool = NULL;
	struct cursor rows;

	if (!filter)
		return 0;
	if (by->substring(filter).size > 0) {
		buffer_printf(sql, " AND position(lower(%s), lower(", by->column);
		sql_put_string(sql, by->substring(filter));
		buffer_puts(sql, ")) > 0");
	}
	if (!buffer_string(sql) || !(pool = pool_new()))
		return error_no_memory(err);

	int r = clickhouse_select(
		&query->db, &rows, err, "SELECT %s, sipHash64(%s) FROM %s WHERE %s GROUP BY %s",
		by->column, by->column, tables[table].name, buffer_string(sql), by->column);
	if (r < 0)
		return r;
	while (cursor_left(&rows)) {
		struct slice bytes = row_slice(&rows);
		uint64_t hash = cursor_u64(&rows);
		_cleanup_(text_unrefp) struct text *value =
			pool_text(pool, bytes.bytes, MIN(bytes.size, TEXT_SIZE_MAX));
		if (!value)
			return error_no_memory(err);

		struct hash_list *hashes = by->takes(filter, value) ? &taken : &left;
		if (++hashes->n <= LIST_MAX)
			buffer_printf(&hashes->list, "%s%" PRIu64, hashes->n > 1 ? "," : "", hash);
	}

	struct hash_list *shorter = taken.n <= LIST_MAX ? &taken : &left;
	if (shorter->n > LIST_MAX)
		return error_set(
			err, E2BIG,
			"--%s %s takes more than %d values and leaves as many; use a label, a shorter window, or a pattern with a longer start",
			by->option, filter, LIST_MAX);
	if (shorter->n > 0)
		buffer_printf(sql, " AND sipHash64(%s) %s (%s)", by->column,
			      shorter == &taken ? "IN" : "NOT IN",
			      buffer_string(&shorter->list) ?: "");
	else if (shorter == &taken)
		buffer_puts(sql, " AND 0 = 1");
	sql->failed |= shorter->list.failed;
	return clickhouse_check_rows(&query->db, &rows, err);
}

static int put_pod_filters(struct fleet_query *query, enum table_id table,
			   const struct selection *selection, struct buffer *sql,
			   struct mmapd_error *err)
{
	return put_filter(query, table, &by_namespace, selection->namespace_name, sql, err)
		       ?: put_filter(query, table, &by_pod, selection->pod, sql, err);
}

void sql_put_labels(struct buffer *sql, const struct query_scope *scope)
{
	/* Always true, but no constant, which not every server takes everywhere. */
	buffer_puts(sql, "notEmpty(labels) >= 0");
	for (size_t i = 0; i < scope->labels.n; i++) {
		buffer_puts(sql, " AND has(labels, ");
		sql_put_string(sql, slice_of(scope->labels.items[i]));
		buffer_put_byte(sql, ')');
	}
}

/* The server's dates end in 2106, and it would take a larger count of days for one of seconds. */
static void put_minute_bound(struct buffer *sql, const char *relation, uint64_t time)
{
	uint64_t minute = MIN(time, UINT32_MAX * SECOND) / MINUTE * MINUTE;

	buffer_printf(sql, " AND day %s toDate(%" PRIu64 ") AND minute %s toDateTime(%" PRIu64 ")",
		      relation, minute / DAY, relation, minute / SECOND);
}

static void put_window(struct buffer *sql, const struct selection *selection, enum table_id table)
{
	uint64_t since = selection->since, until = selection->until;
	bool by_minute = table == TABLE_PROFILES || table == TABLE_USAGE || table == TABLE_GROWTH;

	if (since && by_minute)
		put_minute_bound(sql, ">=", since);
	if (until && by_minute)
		put_minute_bound(sql, "<=", until);
	if (table == TABLE_ENDINGS)
		buffer_printf(sql,
			      " AND day >= toDate(%" PRIu64 ") AND time BETWEEN %" PRIu64
			      " AND %" PRIu64,
			      MIN(since, UINT32_MAX * SECOND) / DAY, since, until ?: UINT64_MAX);
	if (table == TABLE_PROFILES || table == TABLE_GROWTH || table == TABLE_GAPS)
		buffer_printf(sql, " AND until >= %" PRIu64 " AND since <= %" PRIu64, since,
			      until ?: UINT64_MAX);
}

static int put_pids(struct buffer *sql, const struct selection *selection, struct mmapd_error *err)
{
	_cleanup_(filter_done) struct filter filter = { 0 };

	int r = filter_init(&filter, selection, err);
	for (size_t i = 0; r >= 0 && i < filter.pids.n; i++) {
		const struct pid_item *item = &filter.pids.items[i];

		buffer_puts(sql, i == 0 ? " AND (" : " OR ");
		if (item->is_id)
			buffer_printf(sql, "process = '%s'", process_id_text(item).text);
		else
			buffer_printf(sql, "%s = %" PRIu32,
				      selection->container ? "inner_pid" : "pid", item->number);
		buffer_puts(sql, i + 1 == filter.pids.n ? ")" : "");
	}
	return r;
}

int fleet_query_where(struct fleet_query *query, const struct query_scope *scope,
		      enum table_id table, const char **ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer sql = { 0 };
	const struct selection *selection = &scope->selection;

	sql_put_labels(&sql, scope);
	put_window(&sql, selection, table);
	int r = put_filter(query, table, &by_host, query->host, &sql, err);
	if (r >= 0 && table != TABLE_HOSTS && table != TABLE_GAPS)
		r = put_pids(&sql, selection, err)
			    ?: put_pod_filters(query, table, selection, &sql, err)
			    ?: put_filter(query, table, &by_container, selection->container, &sql, err)
			    ?: put_filter(query, table, &by_cgroup, selection->cgroup, &sql, err)
			    ?: put_filter(query, table, &by_unit, selection->unit, &sql, err)
			    ?: put_filter(query, table, &by_comm, selection->comm, &sql, err);
	if (r < 0)
		return r;
	*ret = fleet_query_keep(query, &sql);
	return *ret ? 0 : error_no_memory(err);
}
