#include "fleet/where.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/clock.h"
#include "replay/filter.h"

/* Two such lists, each twice, fit in a query of the usual max_query_size. */
#define LIST_MAX 2500

struct sieve {
	const char *option, *column;
	bool (*takes)(const char *filter, const struct text *value);
	/* A part of the filter that every value which it takes contains, in some letter case. */
	struct slice (*clue)(const char *filter);
};

struct verdicts {
	size_t n;
	struct buffer list;
};

static void verdicts_done(struct verdicts *verdicts)
{
	buffer_done(&verdicts->list);
}

static bool takes_host(const char *filter, const struct text *host)
{
	return strcmp(filter, host->bytes) == 0 || fnmatch(filter, host->bytes, FNM_NOESCAPE) == 0;
}

static struct slice no_clue(const char *filter)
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
		return no_clue(filter);
	return slice_of(last);
}

static const struct sieve by_host = { "host", "host", takes_host, before_wildcard };
static const struct sieve by_comm = { "comm", "comm", selection_takes_comm, no_clue };
static const struct sieve by_unit = { "unit", "cgroup", selection_takes_unit, before_wildcard };
static const struct sieve by_cgroup = { "cgroup", "cgroup", selection_takes_cgroup,
					last_component };
static const struct sieve by_container = { "container", "cgroup", selection_takes_container,
					   last_component };

/* Adds to @sql, which is the condition so far. */
static int sift(struct question *question, enum table_id table, const struct sieve *sieve,
		const char *filter, struct buffer *sql, struct mmapd_error *err)
{
	_cleanup_(verdicts_done) struct verdicts taken = { 0 }, left = { 0 };
	_cleanup_(pool_releasep) struct pool *pool = NULL;
	struct cursor rows;

	if (!filter)
		return 0;
	if (sieve->clue(filter).size > 0) {
		buffer_printf(sql, " AND position(lower(%s), lower(", sieve->column);
		sql_put_string(sql, sieve->clue(filter));
		buffer_puts(sql, ")) > 0");
	}
	if (!buffer_string(sql) || !(pool = pool_new()))
		return error_no_memory(err);

	int r = clickhouse_select(&question->db, &rows, err,
				  "SELECT %s, sipHash64(%s) FROM %s WHERE %s GROUP BY %s",
				  sieve->column, sieve->column, tables[table].name,
				  buffer_string(sql), sieve->column);
	if (r < 0)
		return r;
	while (cursor_left(&rows)) {
		struct slice bytes = row_slice(&rows);
		uint64_t hash = cursor_u64(&rows);
		_cleanup_(text_unrefp) struct text *value =
			pool_text(pool, bytes.bytes, MIN(bytes.size, TEXT_SIZE_MAX));
		if (!value)
			return error_no_memory(err);

		struct verdicts *verdicts = sieve->takes(filter, value) ? &taken : &left;
		if (++verdicts->n <= LIST_MAX)
			buffer_printf(&verdicts->list, "%s%" PRIu64, verdicts->n > 1 ? "," : "",
				      hash);
	}

	struct verdicts *shorter = taken.n <= LIST_MAX ? &taken : &left;
	if (shorter->n > LIST_MAX)
		return error_set(
			err, E2BIG,
			"--%s %s takes more than %d values and leaves as many; use a label, a shorter window, or a pattern with a longer start",
			sieve->option, filter, LIST_MAX);
	if (shorter->n > 0)
		buffer_printf(sql, " AND sipHash64(%s) %s (%s)", sieve->column,
			      shorter == &taken ? "IN" : "NOT IN",
			      buffer_string(&shorter->list) ?: "");
	else if (shorter == &taken)
		buffer_puts(sql, " AND 0 = 1");
	sql->failed |= shorter->list.failed;
	return clickhouse_check_rows(&question->db, &rows, err);
}

void sql_put_labels(struct buffer *sql, const struct scope *scope)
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
	bool by_minute = table == TABLE_PROFILES || table == TABLE_USAGE;

	if (since && by_minute)
		put_minute_bound(sql, ">=", since);
	if (until && by_minute)
		put_minute_bound(sql, "<=", until);
	if (table == TABLE_PROFILES || table == TABLE_GAPS)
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

int question_where(struct question *question, const struct scope *scope, enum table_id table,
		   const char **ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer sql = { 0 };
	const struct selection *selection = &scope->selection;

	sql_put_labels(&sql, scope);
	put_window(&sql, selection, table);
	int r = sift(question, table, &by_host, question->host, &sql, err);
	if (r >= 0 && table != TABLE_HOSTS && table != TABLE_GAPS)
		r = put_pids(&sql, selection, err)
			    ?: sift(question, table, &by_container, selection->container, &sql, err)
			    ?: sift(question, table, &by_cgroup, selection->cgroup, &sql, err)
			    ?: sift(question, table, &by_unit, selection->unit, &sql, err)
			    ?: sift(question, table, &by_comm, selection->comm, &sql, err);
	if (r < 0)
		return r;
	*ret = question_keep(question, &sql);
	return *ret ? 0 : error_no_memory(err);
}
