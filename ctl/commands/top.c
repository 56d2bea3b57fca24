#include "cli/message.h"
#include "cli/samples.h"
#include "output/top-table.h"
#include "profile/regroup.h"

static int read_window(const struct invocation *invocation, bool is_baseline,
		       struct top_options *options, struct profile *profile)
{
	const struct samples_request request = {
		.dir = invocation->dir,
		.selection = is_baseline ? &options->baseline : &options->now,
		.window_name = is_baseline ? "baseline" : "window",
		.grain = options->rows == ROWS_OF_PROCESSES ? OWNER_PROCESS
			 : options->rows == ROWS_OF_THREADS ? OWNER_THREAD
							    : OWNER_THREAD_NAME,
		.omits_inlines = option_value(invocation, "no-inlines"),
	};

	profile->by_line = options->rows == ROWS_OF_LINES;
	int status = samples_read(&request, profile, &options->certain);
	if (status == STATUS_CANNOT_ANSWER && is_baseline)
		say("that is about the --baseline window, to which the filters apply too");
	if (status != 0 || options->rows < ROWS_OF_OBJECTS)
		return status;

	int r = options->rows == ROWS_OF_OBJECTS ? profile_group_by_object(profile)
						 : profile_group_by_owner(profile);
	return r < 0 ? fail_no_memory() : 0;
}

static int run(const struct invocation *invocation)
{
	static const char *const row_kinds[] = { "function", "line",   "object",
						 "process",  "thread", NULL };
	_cleanup_(profile_done) struct profile profile = { 0 }, baseline = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };
	unsigned rows = ROWS_OF_FUNCTIONS;
	struct top_options options;

	int status = top_read_options(invocation, &options)
			     ?: option_choice(invocation, "by", row_kinds, &rows);
	if (status != 0)
		return status;

	options.rows = rows;
	options.certain = true;
	status = read_window(invocation, false, &options, &profile);
	if (status == 0 && options.has_baseline)
		status = read_window(invocation, true, &options, &baseline);
	if (status != 0)
		return status;

	if (profile_rank(&profile, options.has_baseline ? &baseline : NULL, &ranking) < 0)
		return fail_no_memory();
	return top_print(&ranking, &options);
}

const struct command command_top = {
	.name = "top",
	.summary = "Show the hottest functions, or what changed against another window",
	.details =
		"SELF counts the samples in a function itself; TOTAL, those anywhere below it too.\n"
		"With --baseline, rows are ordered by the change in their share of the CPU time,\n"
		"and without --since the window starts where the baseline ends.\n",
	.examples = "  mmapctl top --unit nginx --since -10min\n"
		    "  mmapctl top --comm postgres --sort total\n"
		    "  mmapctl top --pid 4711 --by line\n"
		    "  mmapctl top --unit api --baseline 13:00..14:00\n",
	.options =
		(const struct command_option[]){
			{ "by", 0, "WHAT",
			  "A row for each function, line, object, process or thread (function)" },
			NO_INLINES_OPTION,
			TOP_OPTIONS,
			{ 0 },
		},
	.takes = TAKES_ALL,
	.run = run,
};
