/* mmapctl fleet objects. */
#include "objects.h"

#include <inttypes.h>

#include "answers/filename.h"
#include "message.h"
#include "objects-options.h"
#include "output.h"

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
int userships_select(struct question *question, const struct usership_filter *filter,
		     struct cursor *ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer name = { 0 };
	const struct selection *selection = &question->scope.selection;
	const char *where, *hosts;

	int r = question_where(question, &question->scope, TABLE_OBJECTS, &where, err);
	if (r >= 0)
		r = question_where(question, &(struct scope){ 0 }, TABLE_OBJECTS, &hosts, err);
	if (r < 0)
		return r;
	put_name(&name, filter->name ?: "");
	if (!buffer_string(&name))
		return error_no_memory(err);

	return clickhouse_select(
		&question->db, ret, err,
		"SELECT host, latest.1 AS in_unit, latest.2 AS in_container, latest.3 AS at_path,"
		" build, uniqExact(process), uniqExactIf(process, open AND seen >= vouched),"
		" uniqExactIf(process, open AND seen < vouched), min(began),"
		" if(max(open), 0, max(ended)), max(latest.4), min(sure)"
		" FROM (SELECT host, process, file, max(build_id) AS build,"
		" argMax((unit, container, path, replaced_at), seen_at) AS latest,"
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
		" USING host GROUP BY host, in_unit, in_container, at_path, build"
		" ORDER BY at_path, build, host, in_unit, in_container LIMIT %" PRIu64,
		where, selection->until ?: UINT64_MAX, MAX(selection->since, 1), where,
		selection->until ?: UINT64_MAX, hosts, buffer_string(&name),
		!filter->stale	   ? ""
		: selection->since ? " AND latest.4 > 0"
				   : " AND latest.4 > 0 AND open",
		CONFIRMED_WITHIN, filter->limit ?: UINT32_MAX);
}

struct usership usership_read(struct cursor *rows)
{
	struct usership row;

	row.host = row_slice(rows);
	row.unit = row_slice(rows);
	row.container = row_slice(rows);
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

static void print_row(struct output *out, struct usership row, bool certain)
{
	if (!out->json)
		row.build_id.size = MIN(row.build_id.size, TABLE_BUILD_ID_DIGITS);
	output_slice(out, "host", "HOST", row.host);
	output_slice(out, "unit", "UNIT", row.unit);
	output_slice(out, "container", NULL, row.container);
	output_count(out, "processes", "PROCESSES", row.processes);
	output_count(out, "running", "RUNNING", row.running);
	output_count(out, "lapsed", NULL, row.lapsed);
	output_time(out, "mapped_at", "MAPPED", row.since);
	output_time(out, "unmapped_at", "UNMAPPED", row.until);
	output_bool(out, "stale", NULL, row.replaced_at);
	output_time(out, "replaced_at", "REPLACED", row.replaced_at);
	output_slice(out, "build_id", "BUILD-ID", row.build_id);
	output_path_slice(out, "PATH", row.path);
	output_end_row(out, certain && row.certain);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(question_done) struct question question = { 0 };
	_cleanup_(output_done) struct output out = output_for(invocation);
	struct usership_filter filter = {
		.name = invocation->n_arguments ? invocation->arguments[0] : NULL,
		.stale = option_value(invocation, "stale"),
	};
	uint64_t limit, matches = 0, lapsed = 0;
	struct turnout turnout;
	struct mmapd_error err;
	struct cursor rows;

	if (filter.name && !filter.name[0])
		return wrong_call(invocation, "the path is empty");
	int status = option_limit(invocation, OBJECTS_TABLE_ROWS, &limit)
			     ?: question_open(&question, invocation);
	if (status)
		return status;
	if (question_say_turnout(&question, &question.scope, false, &turnout, &err) < 0 ||
	    userships_select(&question, &filter, &rows, &err) < 0)
		return fail(&err);

	while (cursor_left(&rows)) {
		struct usership row = usership_read(&rows);
		_cleanup_free_ char *build_id = slice_copy(row.build_id);

		if (!build_id)
			return fail_no_memory();
		if (rows.failed || (filter.name && !name_means_path(filter.name, row.path.bytes,
								    row.path.size, build_id)))
			continue;
		lapsed += row.lapsed;
		if (++matches <= limit)
			print_row(&out, row, turnout.gaps == 0);
	}
	if (clickhouse_check_rows(&question.db, &rows, &err) < 0)
		return fail(&err);

	status = output_finish(&out);
	if (matches == 0)
		say("no host %s %s", filter.stale ? "runs a replaced build of" : "ran",
		    filter.name ?: "any program or library");
	say_if_limited(matches, limit, "further rows");
	if (lapsed)
		say("%" PRIu64
		    " of the mappings are not counted as running: their hosts have stopped confirming them, but shipped no end",
		    lapsed);
	return status;
}

const struct command command_fleet_objects = {
	.name = "fleet objects",
	.arguments = "[PATH|BUILD_ID]",
	.summary = "Show which hosts and units run, or ran, a program or library",
	.details =
		"PATH is a path, its last parts, or a shell pattern. The start of a build id will do.\n"
		"RUNNING is as of each host's last report.\n",
	.examples = "  mmapctl fleet objects --clickhouse http://db:8123 6b2a91f3c07d\n"
		    "  mmapctl fleet objects --clickhouse http://db:8123 --stale 'libssl.so*'\n",
	.options = (const struct command_option[]){ QUESTION_OPTIONS, OBJECTS_OPTIONS, { 0 } },
	.takes = TAKES_ALL,
	.max_arguments = 1,
	.run = run,
};
