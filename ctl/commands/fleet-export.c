#include "export/export.h"

#include "cli/message.h"
#include "cli/options.h"
#include "fleet/doubts.h"
#include "fleet/growth.h"

static int read_cpu(struct fleet_query *query, struct profile *profile, struct mmapd_error *err)
{
	struct sample_extent extent;

	int r = profiles_measure(query, &query->scope, &extent, err);
	if (r >= 0)
		r = profiles_fetch(query, &extent, &(struct stack_grouping){ .by_thread = true },
				   profile, err);
	if (r >= 0)
		r = doubts_fetch(query, &query->scope, &extent, profile, err);
	say_profile_doubts(profile);
	say_unread_runtimes(profile);
	return r;
}

static int read_growth(struct fleet_query *query, struct profile *profile, struct mmapd_error *err)
{
	struct host_coverage coverage;
	struct growth_extent extent;

	int r = say_host_coverage(query, &query->scope, false, &coverage, err)
			?: fleet_growth_measure(query, &extent, err);
	if (r < 0)
		return r;
	say_about_fleet_growth(query, &extent, &coverage);
	return fleet_growth_fetch(query, &extent, profile, err);
}

static int run(const struct invocation *invocation)
{
	static const char *const kinds[] = { "cpu", "growth", NULL };
	_cleanup_(fleet_query_done) struct fleet_query query = { 0 };
	_cleanup_(profile_done) struct profile profile = { 0 };
	struct export_options options;
	struct mmapd_error err;
	unsigned is_growth = false;

	int status = export_read_options(invocation, false, &options)
			     ?: option_choice(invocation, "profile", kinds, &is_growth)
			     ?: fleet_query_open(&query, invocation);
	if (status)
		return status;

	int r = is_growth ? read_growth(&query, &profile, &err) : read_cpu(&query, &profile, &err);
	return r < 0 ? fail(&err) : export_profile(&profile, &options);
}

const struct command command_fleet_export = {
	.name = "fleet export",
	.summary = "Write a profile of the fleet in the format of another tool",
	.details = "There is no perf format here, since addresses stay on their hosts.\n",
	.examples =
		"  mmapctl fleet export --clickhouse http://db:8123 --format pprof --unit api -o cpu.pb.gz\n",
	.options =
		(const struct command_option[]){
			FLEET_QUERY_OPTIONS,
			{ "format", 'f', "folded|pprof", "What to write" },
			{ "profile", 0, "cpu|growth", "Which stacks (cpu)" },
			{ "output", 'o', "FILE", "Where to write it (stdout)" },
			{ 0 },
		},
	.takes = TAKES_PROCESSES | TAKES_WINDOW,
	.run = run,
};
