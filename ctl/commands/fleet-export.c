#include "export/export.h"

#include "cli/message.h"
#include "fleet/profiles.h"

static int run(const struct invocation *invocation)
{
	_cleanup_(fleet_query_done) struct fleet_query query = { 0 };
	_cleanup_(profile_done) struct profile profile = { 0 };
	struct export_options options;
	struct mmapd_error err;
	struct sample_extent extent;

	int status = export_read_options(invocation, false, &options)
			     ?: fleet_query_open(&query, invocation);
	if (status)
		return status;

	if (profiles_measure(&query, &query.scope, &extent, &err) < 0 ||
	    profiles_fetch(&query, &extent, &(struct stack_grouping){ .by_thread = true }, &profile,
			   &err) < 0)
		return fail(&err);
	return export_profile(&profile, &options);
}

const struct command command_fleet_export = {
	.name = "fleet export",
	.summary = "Write the fleet's CPU samples in the format of another tool",
	.details = "There is no perf format here, since addresses stay on their hosts.\n",
	.examples =
		"  mmapctl fleet export --clickhouse http://db:8123 --format pprof --unit api -o cpu.pb.gz\n",
	.options =
		(const struct command_option[]){
			FLEET_QUERY_OPTIONS,
			{ "format", 'f', "folded|pprof", "What to write" },
			{ "output", 'o', "FILE", "Where to write it (stdout)" },
			{ 0 },
		},
	.takes = TAKES_PROCESSES | TAKES_WINDOW,
	.run = run,
};
