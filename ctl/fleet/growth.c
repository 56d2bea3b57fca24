#include "fleet/growth.h"

#include <inttypes.h>

#include "cli/message.h"
#include "fleet/where.h"

int fleet_growth_measure(struct fleet_query *query, struct growth_extent *ret,
			 struct mmapd_error *err)
{
	struct cursor rows;

	int r = fleet_query_where(query, &query->scope, TABLE_GROWTH, &ret->where, err);
	if (r >= 0)
		r = clickhouse_select(
			&query->db, &rows, err,
			"SELECT min(since), max(until), uniqExactIf((host, process), heap_stopped),"
			" uniqExactIf(host, polled), max(left_out_below) FROM growth FINAL WHERE %s",
			ret->where);
	if (r < 0)
		return r;

	ret->since = cursor_u64(&rows);
	ret->until = cursor_u64(&rows);
	ret->stopped_heaps = cursor_u64(&rows);
	ret->polling_hosts = cursor_u64(&rows);
	ret->left_out_below = cursor_u64(&rows);
	if (ret->since > ret->until)
		cursor_fail(&rows);
	return clickhouse_check_rows(&query->db, &rows, err);
}

void say_about_fleet_growth(const struct fleet_query *query, const struct growth_extent *extent,
			    const struct host_coverage *coverage)
{
	if (extent->until)
		say_if_widened(&query->scope, "changes in memory", extent->since, extent->until);
	else
		say("no process that meets the filters changed its mappings in the window");
	say_outdated_hosts(&query->scope, coverage, "growth");
	if (coverage->without_data)
		say("the window lacks the growth of %" PRIu64
		    " host%s on which mmapd ran with --no-data",
		    coverage->without_data, plural(coverage->without_data));
	if (extent->polling_hosts)
		say("the window is uncertain: mmapd polled for unmaps on %" PRIu64 " host%s",
		    extent->polling_hosts, plural(extent->polling_hosts));
	if (extent->stopped_heaps)
		say("mmapd stopped following %" PRIu64 " heap%s, whose allocations are as of then",
		    extent->stopped_heaps, plural(extent->stopped_heaps));
	if (extent->left_out_below)
		say("thousands of processes ended on one host, and some that had changed by less than %s are left out",
		    format_size(extent->left_out_below).text);
}

int fleet_growth_fetch(struct fleet_query *query, const struct growth_extent *extent,
		       struct profile *ret, struct mmapd_error *err)
{
	struct cursor sums;

	int r = clickhouse_select_in_blocks(
		&query->db, tables[TABLE_GROWTH].granule, &sums, err,
		"SELECT which, toUInt64(0), comm, toUInt64(sum(greatest(n, 0))), toUInt64(sum(grown))"
		" FROM (SELECT comm, stack.id AS which, sum(stack.count) AS n, sum(stack.bytes) AS grown"
		" FROM growth FINAL ARRAY JOIN stack WHERE %s GROUP BY host, process, comm, which"
		" HAVING grown > 0) GROUP BY which, comm",
		extent->where);
	if (r < 0)
		return r;
	ret->type = PROFILE_BYTES;
	ret->since = extent->since;
	ret->until = extent->until;
	return profiles_add_sums(query, sums, extent->since, ret, err);
}
