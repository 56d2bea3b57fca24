#include "fleet/doubts.h"

#include <inttypes.h>
#include <stdio.h>

#include "fleet/where.h"

static uint8_t state_named(struct slice name)
{
	uint8_t state = 0;

	while (state < RUNTIME_STATE_COUNT && !slice_is(name, runtime_state_name(state)))
		state++;
	return state;
}

static int fetch_unread(struct fleet_query *query, const struct sample_extent *extent,
			struct unread_runtimes *list, struct mmapd_error *err)
{
	struct cursor rows;

	int r = clickhouse_select(
		&query->db, &rows, err,
		"SELECT runtime, release, state, sum(spent) AS n FROM profiles FINAL"
		" ARRAY JOIN unread_runtimes AS runtime, unread_versions AS release,"
		" unread_states AS state, unread_cpu AS spent WHERE %s"
		" GROUP BY runtime, release, state ORDER BY n DESC LIMIT %d",
		extent->where, UNREAD_RUNTIMES_MAX);
	if (r < 0)
		return r;

	list->weight = MAX(extent->cpu, 1);
	while (cursor_left(&rows)) {
		struct slice runtime = row_slice(&rows), version = row_slice(&rows);
		struct unread_runtime unread = { .language = language_named(runtime.bytes,
									    runtime.size) };

		snprintf(unread.version, sizeof(unread.version), "%.*s", (int)version.size,
			 version.bytes);
		unread.state = state_named(row_slice(&rows));
		unread.weight = cursor_u64(&rows);
		if (array_push(list, unread) < 0)
			return error_no_memory(err);
	}
	return clickhouse_check_rows(&query->db, &rows, err);
}

/*
 * Returns 1 if a host has time of exited children that the filters leave out, and a selected
 * process that may have exited: the objects table shows that it let go of its code.
 */
static int lacks_exited_children(struct fleet_query *query, const struct query_scope *scope,
				 const struct sample_extent *extent, struct mmapd_error *err)
{
	const struct selection *selection = &scope->selection;
	struct query_scope everyone = *scope;
	const char *all, *objects;
	struct cursor rows;

	if (!selection->pid && !selection_has_name_filter(selection))
		return 0;
	everyone.selection =
		(struct selection){ .since = selection->since, .until = selection->until };

	int r = fleet_query_where(query, &everyone, TABLE_PROFILES, &all, err);
	if (r >= 0)
		r = clickhouse_select(&query->db, &rows, err,
				      "SELECT 1 FROM profiles WHERE %s AND exited_children LIMIT 1",
				      all);
	if (r < 0 || !cursor_left(&rows))
		return r;

	r = fleet_query_where(query, scope, TABLE_OBJECTS, &objects, err);
	if (r >= 0)
		r = clickhouse_select(
			&query->db, &rows, err,
			"SELECT 1 FROM profiles WHERE %s AND exited_children AND NOT (%s) AND host GLOBAL IN"
			" (SELECT DISTINCT host FROM objects WHERE %s AND unmapped_at BETWEEN %" PRIu64
			" AND %" PRIu64 ") LIMIT 1",
			all, extent->where, objects, MAX(selection->since, 1),
			selection->until ?: UINT64_MAX);
	return r < 0 ? r : cursor_left(&rows) > 0;
}

int doubts_fetch(struct fleet_query *query, const struct query_scope *scope,
		 const struct sample_extent *extent, struct profile *profile,
		 struct mmapd_error *err)
{
	int r = lacks_exited_children(query, scope, extent, err);
	if (r < 0)
		return r;

	profile->doubts = (r ? DOUBT_EXITED_CHILDREN : 0) |
			  (extent->has_dumped_names ? DOUBT_DUMPED_NAMES : 0);
	return extent->has_unread ? fetch_unread(query, extent, &profile->unread, err) : 0;
}
