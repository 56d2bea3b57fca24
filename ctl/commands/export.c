#include "export/export.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/samples.h"
#include "export/memory-profiles.h"
#include "export/perf.h"

enum {
	OF_CPU,
	OF_GROWTH,
	OF_FAULTS,
};

static int run(const struct invocation *invocation)
{
	static const char *const kinds[] = { "cpu", "growth", "faults", NULL };
	_cleanup_(profile_done) struct profile profile = { 0 };
	struct export_options options = { 0 };
	unsigned kind = OF_CPU;
	bool certain = true;

	int status = export_read_options(invocation, true, &options)
			     ?: option_choice(invocation, "profile", kinds, &kind);
	if (status != 0)
		return status;
	if (options.format == EXPORT_PERF && kind != OF_CPU)
		return usage_error(invocation,
				   "the perf format has CPU samples only; use pprof or folded");
	if (options.format == EXPORT_PERF)
		return perf_export(invocation->dir, &invocation->selection, options.path);

	struct samples_request request = {
		.dir = invocation->dir,
		.selection = &invocation->selection,
		.window_name = "window",
		.grain = options.format == EXPORT_PPROF ? OWNER_THREAD_NAME_AND_PID
							: OWNER_THREAD_NAME,
		.omits_inlines = option_value(invocation, "no-inlines"),
	};
	profile.by_line = options.format == EXPORT_PPROF;
	status = kind == OF_GROWTH   ? growth_profile_read(&request, &profile)
		 : kind == OF_FAULTS ? faults_profile_read(&request, &profile)
				     : samples_read(&request, &profile, &certain);
	return status != 0 ? status : export_profile(&profile, &options);
}

const struct command command_export = {
	.name = "export",
	.summary = "Write a profile in the format of another tool",
	.details =
		"folded  Lines of comm;root;…;leaf count, for flamegraph.pl and speedscope.\n"
		"pprof   For go tool pprof. It carries its own names, files and lines.\n"
		"perf    A perf.data, for perf report, perf script and hotspot. It has addresses,\n"
		"        so those tools need the binaries.\n",
	.examples = "  mmapctl export --format folded --since -1h | flamegraph.pl >cpu.svg\n"
		    "  mmapctl export --format pprof --unit api -o cpu.pb.gz\n"
		    "  mmapctl export --format perf --pid 4711 -o perf.data\n",
	.options =
		(const struct command_option[]){
			{ "format", 'f', "folded|pprof|perf", "What to write" },
			{ "profile", 0, "cpu|growth|faults", "Which stacks (cpu)" },
			{ "output", 'o', "FILE", "Where to write it (stdout)" },
			NO_INLINES_OPTION,
			{ 0 },
		},
	.takes = TAKES_PROCESSES | TAKES_WINDOW,
	.run = run,
};
