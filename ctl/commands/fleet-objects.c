#include <inttypes.h>

#include "answers/filename.h"
#include "cli/message.h"
#include "cli/objects-options.h"
#include "cli/options.h"
#include "fleet/host-coverage.h"
#include "fleet/objects.h"
#include "output/output.h"

static void print_row(struct output *out, struct object_use row, bool certain)
{
	if (!out->json)
		row.build_id.size = MIN(row.build_id.size, TABLE_BUILD_ID_DIGITS);
	output_slice(out, "host", "HOST", row.host);
	output_slice(out, "unit", "UNIT", row.unit);
	output_slice(out, "container", NULL, row.container);
	output_slice(out, "namespace", NULL, row.namespace_name);
	output_slice(out, "pod", row.pod.size ? "POD" : NULL, row.pod);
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
	_cleanup_(fleet_query_done) struct fleet_query query = { 0 };
	_cleanup_(output_done) struct output out = output_for(invocation);
	struct object_use_filter filter = {
		.name = invocation->n_arguments ? invocation->arguments[0] : NULL,
		.stale = option_value(invocation, "stale"),
	};
	uint64_t limit, matches = 0, lapsed = 0;
	struct host_coverage coverage;
	struct mmapd_error err;
	struct cursor rows;

	if (filter.name && !filter.name[0])
		return usage_error(invocation, "the path is empty");
	int status = option_limit(invocation, OBJECTS_TABLE_ROWS, &limit)
			     ?: fleet_query_open(&query, invocation);
	if (status)
		return status;
	if (say_host_coverage(&query, &query.scope, false, &coverage, &err) < 0 ||
	    object_uses_select(&query, &filter, &rows, &err) < 0)
		return fail(&err);

	while (cursor_left(&rows)) {
		struct object_use row = object_use_read(&rows);
		_cleanup_free_ char *build_id = slice_copy(row.build_id);

		if (!build_id)
			return fail_no_memory();
		if (rows.failed || (filter.name && !name_means_path(filter.name, row.path.bytes,
								    row.path.size, build_id)))
			continue;
		lapsed += row.lapsed;
		if (++matches <= limit)
			print_row(&out, row, host_coverage_is_whole(&coverage));
	}
	if (clickhouse_check_rows(&query.db, &rows, &err) < 0)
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
	.options = (const struct command_option[]){ FLEET_QUERY_OPTIONS, OBJECTS_OPTIONS, { 0 } },
	.takes = TAKES_ALL,
	.max_arguments = 1,
	.run = run,
};
