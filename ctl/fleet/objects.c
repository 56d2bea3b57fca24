#include "fleet/objects.h"

#include <inttypes.h>

#include "base/clock.h"
#include "fleet/where.h"

/* A host confirms what it still runs in every hour of its log. */
#define CONFIRMED_WITHIN (2 * HOUR)

/* Takes at least all that name_means_path() does, and little else. */
static void put_name(struct buffer *sql, const char *name)
{
	struct slice start = { name, strcspn(name, "*?[\\") };

	if (start.size == 0)
		return;
	buffer_puts(sql, " AND (position(path, ");
	sql_put_string(sql, start);
	buffer_puts(sql, ") > 0 OR position(build_id, lower(");
	sql_put_string(sql, start);
	buffer_puts(sql, ")) = 1)");
}

/*
 * A mapping has a row while it lasts and another for its end, which may have other labels, and
 * lacks nothing that the first has. So ends are read whatever their labels.
 */
int object_uses_select(struct fleet_query *query, const struct object_use_filter *filter,
		       struct cursor *ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer name = { 0 };
	const struct selection *selection = &query->scope.selection;
	const char *where, *hosts;

	int r = fleet_query_where(query, &query->scope, TABLE_OBJECTS, &where, err);
	if (r >= 0)
		r = fleet_query_where(query, &(struct query_scope){ 0 }, TABLE_OBJECTS, &hosts,
				      err);
	if (r < 0)
		return r;
	put_name(&name, filter->name ?: "");
	if (!buffer_string(&name))
		return error_no_memory(err);

	return clickhouse_select(
		&query->db, ret, err,
		"SELECT host, latest.1 AS in_unit, latest.2 AS in_container, latest.5 AS in_namespace,"
		" latest.6 AS in_pod, latest.3 AS at_path,"
		" build, uniqExact(process), uniqExactIf(process, open AND seen >= vouched),"
		" uniqExactIf(process, open AND seen < vouched), min(began),"
		" if(max(open), 0, max(ended)), max(latest.4), min(sure)"
		" FROM (SELECT host, process, file, max(build_id) AS build,"
		" argMax((unit, container, path, replaced_at, namespace, pod), seen_at) AS latest,"
		" min(mapped_at) AS began, max(unmapped_at) AS ended, min(certain) AS sure,"
		" maxIf(seen_at, unmapped_at = 0) AS seen,"
		" seen > maxIf(seen_at, unmapped_at > 0) AS open,"
		" max((%s) AND mapped_at <= %" PRIu64 " AND unmapped_at >= %" PRIu64
		") AS ended_within,"
		" max((%s) AND mapped_at <= %" PRIu64 " AND unmapped_at = 0) AS open_within"
		" FROM objects WHERE %s%s GROUP BY host, process, file"
		" HAVING (ended_within OR (open AND open_within))%s) AS lives"
		" ANY LEFT JOIN (SELECT host, max(edge) AS vouched FROM"
		" (SELECT host, toUInt64(max(until) - %" PRIu64 ") AS edge FROM hosts GROUP BY host"
		" UNION ALL SELECT host, max(until) AS edge FROM gaps"
		" WHERE cause IN ('vacuumed', 'damage') GROUP BY host) GROUP BY host) AS edges"
		" USING host GROUP BY host, in_unit, in_container, in_namespace, in_pod, at_path, build"
		" ORDER BY at_path, build, host, in_unit, in_container LIMIT %" PRIu64,
		where, selection->until ?: UINT64_MAX, MAX(selection->since, 1), where,
		selection->until ?: UINT64_MAX, hosts, buffer_string(&name),
		!filter->stale	   ? ""
		: selection->since ? " AND latest.4 > 0"
				   : " AND latest.4 > 0 AND open",
		CONFIRMED_WITHIN, filter->limit ?: UINT32_MAX);
}

struct object_use object_use_read(struct cursor *rows)
{
	struct object_use row;

	row.host = row_slice(rows);
	row.unit = row_slice(rows);
	row.container = row_slice(rows);
	row.namespace_name = row_slice(rows);
	row.pod = row_slice(rows);
	row.path = row_slice(rows);
	row.build_id = row_slice(rows);
	row.processes = cursor_u64(rows);
	row.running = cursor_u64(rows);
	row.lapsed = cursor_u64(rows);
	row.since = cursor_u64(rows);
	row.until = cursor_u64(rows);
	row.replaced_at = cursor_u64(rows);
	row.certain = cursor_byte(rows) && row.lapsed == 0;
	return row;
}
