#include "top.h"

#include <inttypes.h>
#include <stdio.h>

#include "message.h"
#include "output.h"
#include "samples.h"

int top_read_options(const struct invocation *invocation, struct top_options *ret)
{
	static const char *const orders[] = {
		[RANK_BY_SELF] = "self", [RANK_BY_TOTAL] = "total", NULL
	};
	struct selection now = invocation->selection, baseline = now;
	uint64_t limit = invocation->json ? 0 : TOP_TABLE_ROWS;
	unsigned order = RANK_BY_SELF;

	int status = option_choice(invocation, "sort", orders, &order);
	if (status == 0)
		status = option_count(invocation, "limit", &limit);
	if (status == 0)
		status = option_window(invocation, "baseline", &baseline.since, &baseline.until);
	if (status != 0)
		return status;

	bool has_baseline = option_value(invocation, "baseline");
	if (has_baseline)
		selection_start_after(&now, baseline.until);
	*ret = (struct top_options){
		.order = order,
		.limit = limit,
		.json = invocation->json,
		.now = now,
		.baseline = baseline,
		.has_baseline = has_baseline,
	};
	return 0;
}

static void print_change(struct output *out, const struct ranking *ranking,
			 const struct ranking_row *row, enum ranking_order order)
{
	double change = ranking_change(ranking, row, order);

	output_cell(out, "CHANGE", "%+.1f%%", 100 * change);
	output_fraction(out, "change", NULL, change);
	output_fraction(out, "baseline_share", "BEFORE",
			profile_share(&row->baseline, order, ranking->baseline_count,
				      ranking->baseline_weight));
	output_count(out, "baseline_self", NULL, row->baseline.self);
	output_count(out, "baseline_total", NULL, row->baseline.total);
}

static void print_row(struct output *out, const struct ranking *ranking,
		      const struct ranking_row *row, enum ranking_order order)
{
	if (ranking->has_baseline)
		print_change(out, ranking, row, order);
	output_fraction(out, "self_share", "SELF%",
			profile_share(&row->now, RANK_BY_SELF, ranking->count, ranking->weight));
	output_count(out, "self", "SELF", row->now.self);
	output_fraction(out, "total_share", "TOTAL%",
			profile_share(&row->now, RANK_BY_TOTAL, ranking->count, ranking->weight));
	output_count(out, "total", "TOTAL", row->now.total);
	output_string(out, "object", "OBJECT", row->object);
	output_string(out, "function", "FUNCTION", row->function);
}

static void print_heading(const struct ranking *ranking)
{
	progress_clear();
	printf("%" PRIu64 " samples, %s of CPU time", ranking->count,
	       format_span(ranking->weight).text);
	if (ranking->has_baseline)
		printf("; before: %" PRIu64 " samples, %s", ranking->baseline_count,
		       format_span(ranking->baseline_weight).text);
	printf("\n\n");
	fflush(stdout);
}

int top_print(struct ranking *ranking, const struct top_options *options)
{
	_cleanup_(output_done) struct output out =
		output_for(&(struct invocation){ .json = options->json });
	size_t shown = options->limit ? MIN(options->limit, ranking->rows.n) : ranking->rows.n;

	ranking_sort(ranking, options->order);
	if (!options->json && shown > 0)
		print_heading(ranking);
	for (size_t i = 0; i < shown; i++) {
		print_row(&out, ranking, &ranking->rows.items[i], options->order);
		output_end_row(&out, options->certain);
	}

	int status = output_finish(&out);
	if (shown < ranking->rows.n)
		say("%zu more functions are left out; --limit 0 shows them",
		    ranking->rows.n - shown);
	return status;
}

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
