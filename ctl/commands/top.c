#include "cli/message.h"
#include "cli/samples.h"
#include "output/top-table.h"

static int run(const struct invocation *invocation)
{
	_cleanup_(profile_done) struct profile profile = { 0 }, baseline = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };
	struct top_options options;

	int status = top_read_options(invocation, &options);
	if (status != 0)
		return status;

	struct samples_request request = { invocation->dir, &options.now, "window" };
	options.certain = true;
	status = samples_read(&request, &profile, &options.certain);
	if (status == 0 && options.has_baseline) {
		request =
			(struct samples_request){ invocation->dir, &options.baseline, "baseline" };
		status = samples_read(&request, &baseline, &options.certain);
		if (status == STATUS_CANNOT_ANSWER)
			say("that is about the --baseline window, to which the filters apply too");
	}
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
		    "  mmapctl top --unit api --baseline 13:00..14:00\n",
	.options = (const struct command_option[]){ TOP_OPTIONS, { 0 } },
	.takes = TAKES_ALL,
	.run = run,
};
