#include "fleet/crashes.h"

#include "fleet/where.h"

void crashes_done(struct crashes *crashes)
{
	buffer_done(&crashes->reply);
	free(crashes->groups.items);
}

/* history-rows.h explains why a process has several rows, and which of them count. */
static int select_groups(struct fleet_query *query, const struct query_scope *scope,
			 struct cursor *ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer labels = { 0 };
	const struct query_scope unlabelled = { .selection = scope->selection };
	const char *where;

	int r = fleet_query_where(query, &unlabelled, TABLE_ENDINGS, &where, err);
	if (r < 0)
		return r;
	sql_put_labels(&labels, scope);
	if (!buffer_string(&labels))
		return error_no_memory(err);

	return clickhouse_select_in_blocks(
		&query->db, tables[TABLE_ENDINGS].granule, ret, err,
		"SELECT best.1 AS kind, count(), uniqExact(host), uniqExactIf(best.4, notEmpty(best.4)),"
		" min(best.2), max(best.2), min(best.3),"
		" arraySlice(arraySort(groupUniqArray(host)), 1, %d),"
		" arraySlice(arraySort(groupUniqArrayIf(best.4, notEmpty(best.4))), 1, %d),"
		" arraySlice(arraySort(groupUniqArray(best.5)), 1, %d),"
		" argMax((host, process, best.5, first_labels, peak, refusal, details), (best.2, host, process))"
		" FROM (SELECT host, process,"
		" argMax((signature, time, certain, build_id, comm, cause), (fullness, seniority)) AS best,"
		" argMax((pid, cgroup, unit, namespace, pod, container_name, workload, cause, signal,"
		" reason, fault_signal, address, sender_pid, sender_comm, memory_limit_bytes, stack,"
		" stack_lines, shown_from), (fullness, seniority)) AS details,"
		" argMax((refused_bytes, refused_by), (refused_bytes > 0, time)) AS refusal,"
		" max(peak_resident_bytes) AS peak,"
		" argMax(labels, (cause != 'alive', seniority)) AS first_labels,"
		" argMax(%s, (cause != 'alive', seniority)) AS labelled"
		" FROM endings WHERE %s GROUP BY host, process)"
		" WHERE labelled AND (kind != 0 OR best.6 = 'unknown') GROUP BY kind",
		CRASH_LIST_MAX, CRASH_LIST_MAX, CRASH_LIST_MAX, buffer_string(&labels), where);
}

static void read_details(struct cursor *row, struct crash_group *group)
{
	group->pid = cursor_u32(row);
	group->cgroup = row_slice(row);
	group->unit = row_slice(row);
	group->namespace_name = row_slice(row);
	group->pod = row_slice(row);
	group->container_name = row_slice(row);
	group->workload = row_slice(row);
	group->cause = row_slice(row);
	group->signal = row_slice(row);
	group->reason = row_slice(row);
	group->fault_signal = row_slice(row);
	group->address = row_slice(row);
	group->sender_pid = cursor_u32(row);
	group->sender_comm = row_slice(row);
	group->limit_bytes = cursor_u64(row);
	group->stack = row_strings(row);
	group->stack_lines = row_strings(row);
	group->shown_from = cursor_u32(row);
}

static struct crash_group read_group(struct cursor *row)
{
	struct crash_group group = { .signature = cursor_u64(row) };

	group.count = cursor_u64(row);
	group.hosts = cursor_u64(row);
	group.builds = cursor_u64(row);
	group.first_seen = cursor_u64(row);
	group.last_seen = cursor_u64(row);
	group.certain = cursor_byte(row);
	group.host_names = row_strings(row);
	group.build_ids = row_strings(row);
	group.comms = row_strings(row);
	group.host = row_slice(row);
	group.process = row_slice(row);
	group.comm = row_slice(row);
	group.labels = row_strings(row);
	group.peak_bytes = cursor_u64(row);
	group.refused_bytes = cursor_u64(row);
	group.refused_by = row_slice(row);
	read_details(row, &group);
	return group;
}

int crashes_fetch(struct fleet_query *query, const struct query_scope *scope, struct crashes *ret,
		  struct mmapd_error *err)
{
	struct cursor rows;

	int r = select_groups(query, scope, &rows, err);
	if (r < 0)
		return r;

	ret->reply = http_take_reply(&query->db.http);
	while (cursor_left(&rows)) {
		struct crash_group group = read_group(&rows);

		if (!group.signature)
			ret->n_unknown += group.count;
		else if (array_push(&ret->groups, group) < 0)
			return error_no_memory(err);
	}
	return clickhouse_check_rows(&query->db, &rows, err);
}
