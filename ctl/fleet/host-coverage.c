#include "fleet/host-coverage.h"

#include <inttypes.h>

#include "base/format.h"
#include "cli/message.h"
#include "fleet/where.h"

static int count_hosts(struct fleet_query *query, const struct query_scope *scope,
		       struct host_coverage *ret, uint64_t *ret_sampling, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer labels = { 0 };
	uint64_t until = MIN(scope->selection.until ?: UINT64_MAX, clock_read(CLOCK_REALTIME));
	const char *where;
	struct cursor rows;

	int r = fleet_query_where(query, &(struct query_scope){ 0 }, TABLE_HOSTS, &where, err);
	if (r < 0)
		return r;
	sql_put_labels(&labels, scope);
	if (!buffer_string(&labels))
		return error_no_memory(err);

	r = clickhouse_select(
		&query->db, &rows, err,
		"SELECT count(), countIf(answers), countIf(answers AND heard < %" PRIu64 "),"
		" countIf(samples), countIf(is_outdated), countIf(lacks_data)"
		" FROM (SELECT host, max(until) AS heard,"
		" argMax((%s) AS labelled, until) AS belongs,"
		" max((labelled AND until >= %" PRIu64 " AND since <= %" PRIu64 ") AS overlaps)"
		" AS answers, max(overlaps AND frequency > 0) AS samples,"
		" max(overlaps AND revision = 0) AS is_outdated,"
		" max(overlaps AND revision > 0 AND NOT sees_data) AS lacks_data"
		" FROM hosts WHERE %s GROUP BY host) WHERE answers OR belongs",
		saturating_sub(until, SILENT_AFTER), buffer_string(&labels), scope->selection.since,
		scope->selection.until ?: UINT64_MAX, where);
	if (r < 0)
		return r;

	ret->hosts = cursor_u64(&rows);
	ret->answered = cursor_u64(&rows);
	ret->silent = cursor_u64(&rows);
	*ret_sampling = cursor_u64(&rows);
	ret->outdated = cursor_u64(&rows);
	ret->without_data = cursor_u64(&rows);
	return clickhouse_check_rows(&query->db, &rows, err);
}

static int count_gaps(struct fleet_query *query, const struct query_scope *scope,
		      bool needs_samples, struct host_coverage *ret, struct mmapd_error *err)
{
	const char *where;
	struct cursor rows;

	int r = fleet_query_where(query, scope, TABLE_GAPS, &where, err);
	if (r >= 0)
		r = clickhouse_select(&query->db, &rows, err,
				      "SELECT count(), uniqExact(host),"
				      " arrayStringConcat(arraySort(groupUniqArray(cause)), ', ')"
				      " FROM gaps FINAL WHERE %s%s",
				      where, needs_samples ? "" : " AND NOT samples_only");
	if (r < 0)
		return r;

	ret->gaps = cursor_u64(&rows);
	ret->hosts_with_gaps = cursor_u64(&rows);
	struct slice causes = row_slice(&rows);
	if (ret->gaps)
		say("the %s is uncertain: %" PRIu64 " gap%s (%.*s) on %" PRIu64
		    " host%s; `mmapctl fleet hosts` shows where",
		    scope->name, ret->gaps, plural(ret->gaps), (int)causes.size, causes.bytes,
		    ret->hosts_with_gaps, plural(ret->hosts_with_gaps));
	return clickhouse_check_rows(&query->db, &rows, err);
}

int say_host_coverage(struct fleet_query *query, const struct query_scope *scope,
		      bool needs_samples, struct host_coverage *ret, struct mmapd_error *err)
{
	uint64_t sampling = 0;

	*ret = (struct host_coverage){ 0 };
	int r = count_hosts(query, scope, ret, &sampling, err);
	if (r < 0)
		return r;
	if (ret->answered == 0)
		return error_set(
			err, ERANGE,
			"no host%s has shipped anything for the %s; `mmapctl fleet hosts` shows who has, and up to when",
			query->host || scope->labels.n ? " with that name or label" : "",
			scope->name);
	if (needs_samples && sampling == 0)
		return error_set(
			err, ENOMSG,
			"no host was taking CPU samples in the %s; mmapd takes them with --frequency",
			scope->name);

	say("%" PRIu64 " of %" PRIu64 " host%s answered for the %s", ret->answered, ret->hosts,
	    plural(ret->hosts), scope->name);
	if (ret->silent)
		say("%" PRIu64 " of them fell silent more than %s before its end", ret->silent,
		    format_span(SILENT_AFTER).text);
	ret->lacks_pods = (scope->selection.pod || scope->selection.namespace_name) &&
			  say_outdated_hosts(scope, ret, "pods");
	return count_gaps(query, scope, needs_samples, ret, err);
}

bool say_outdated_hosts(const struct query_scope *scope, const struct host_coverage *coverage,
			const char *what)
{
	if (coverage->outdated)
		say("the %s is uncertain: it " OUTDATED_HOSTS_FORMAT, scope->name, what,
		    coverage->outdated, plural(coverage->outdated));
	return coverage->outdated;
}
