#include "answers/usage.h"

#include <inttypes.h>
#include <langinfo.h>
#include <stdio.h>

#include "cli/message.h"
#include "cli/options.h"
#include "output/output.h"

#define SPARKLINE_WIDTH 48

static void output_trend(struct output *out, const struct usage *usage, bool is_last)
{
	output_count(out, "max_map_count", NULL, usage->max_map_count);
	if (is_last && usage->trend_span) {
		output_fraction(out, "mappings_per_second", NULL, usage->mappings_per_second);
		output_fraction(out, "bytes_per_second", NULL, usage->bytes_per_second);
	} else {
		output_null(out, "mappings_per_second", NULL);
		output_null(out, "bytes_per_second", NULL);
	}
	output_time(out, "limit_at", NULL, is_last ? usage->limit_at : 0);
}

static void output_point(struct output *out, const struct usage *usage, size_t index)
{
	static const char *const titles[KIND_COUNT] = {
		[KIND_HEAP] = "HEAP", [KIND_STACK] = "STACK",	[KIND_ANONYMOUS] = "ANON",
		[KIND_FILE] = "FILE", [KIND_SHARED] = "SHARED", [KIND_CODE] = "CODE",
	};
	const struct usage_point *point = &usage->points.items[index];

	output_time(out, "time", "TIME", point->wall);
	output_count(out, "pid", NULL, usage->process.pid);
	output_string(out, "process", NULL, usage->process.id.text);
	output_count(out, "mappings", "MAPPINGS", point->mappings);
	output_size(out, "mapped_bytes", "MAPPED", point->bytes);
	output_open(out, "by_kind");
	for (int kind = 0; kind < KIND_COUNT; kind++)
		output_size(out, mapping_kind_name(kind), titles[kind], point->by_kind[kind]);
	output_close(out);
	if (point->resident_bytes) {
		output_size(out, "resident_bytes", "RESIDENT", point->resident_bytes);
	} else {
		output_null(out, "resident_bytes", NULL);
		output_cell(out, "RESIDENT", "-");
	}
	output_count(out, "peak_mappings", NULL, point->peak_mappings);
	output_size(out, "peak_bytes", NULL, point->peak_bytes);
	output_trend(out, usage, index + 1 == usage->points.n);
	output_end_row(out, point->certain);
}

static uint64_t highest(const struct usage *usage, size_t field, size_t from, size_t to)
{
	uint64_t most = 0;

	for (size_t i = from; i < to; i++) {
		uint64_t value;

		memcpy(&value, (const char *)&usage->points.items[i] + field, sizeof(value));
		most = MAX(most, value);
	}
	return most;
}

/* From 0 to the peak, so that a small change looks small. @field is an offset in a point. */
static void print_sparkline(const struct usage *usage, size_t field)
{
	static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const plain[] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	const char *const *levels = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? blocks : plain;
	size_t n = usage->points.n, width = MIN(n, SPARKLINE_WIDTH);
	uint64_t peak = MAX(highest(usage, field, 0, n), 1);

	for (size_t i = 0; i < width; i++) {
		double height = (double)highest(usage, field, i * n / width, (i + 1) * n / width) /
				(double)peak;

		fputs(levels[MIN((size_t)(height * 8), 7)], stdout);
	}
	fputs("  ", stdout);
}

static void print_peak(const struct usage *usage, const char *label, size_t field, bool is_size)
{
	uint64_t peak = highest(usage, field, 0, usage->points.n);

	if (peak == 0)
		return;
	printf("%-10s", label);
	if (isatty(STDOUT_FILENO))
		print_sparkline(usage, field);
	if (is_size)
		printf("peak %s\n", format_size(peak).text);
	else
		printf("peak %" PRIu64 "\n", peak);
}

static void print_trend(const struct usage *usage)
{
	const struct usage_point *last = &usage->points.items[usage->points.n - 1];
	bool is_slow = usage->trend_span > 10 * MINUTE;
	double seconds = is_slow ? 3600 : 1, bytes = usage->bytes_per_second * seconds;

	if (usage->trend_span == 0)
		return;
	printf("trend     %+.1f mappings and %c%s %s, over the last %s\n",
	       usage->mappings_per_second * seconds, bytes < 0 ? '-' : '+',
	       format_size((uint64_t)MIN(bytes < 0 ? -bytes : bytes, 1e19)).text,
	       is_slow ? "an hour" : "a second", format_span(usage->trend_span).text);
	if (usage->max_map_count == 0)
		return;
	printf("limit     %" PRIu64 " of vm.max_map_count's %" PRIu64 "; ", last->mappings,
	       usage->max_map_count);
	if (last->mappings >= usage->max_map_count)
		puts("it is reached");
	else if (usage->limit_at)
		printf("at this rate it %s met in %s, at %s\n",
		       usage->process.ended ? "would have been" : "is",
		       format_span(usage->limit_at - last->wall).text,
		       format_local_time(usage->limit_at, 0).text);
	else
		puts("not met at this rate");
}

static int run(const struct invocation *invocation)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	_cleanup_(usage_done) struct usage usage = { 0 };
	struct usage_options options = { .tell = progress_show, .tell_context = "Reading" };
	struct mmapd_error err;

	int status = option_span(invocation, "interval", &options.interval);
	if (status)
		return status;
	if (option_value(invocation, "interval") && options.interval == 0)
		return usage_error(invocation, "--interval must be more than 0");
	int r = usage_measure(&usage, invocation->dir, &invocation->selection, &options, &err);
	if (r < 0)
		return r == -E2BIG ? usage_error(invocation, "%s", err.message) : fail(&err);

	for (size_t i = 0; i < usage.points.n; i++)
		output_point(&out, &usage, i);
	status = output_finish(&out);
	if (!out.json) {
		putchar('\n');
		print_peak(&usage, "mapped", offsetof(struct usage_point, peak_bytes), true);
		print_peak(&usage, "resident", offsetof(struct usage_point, resident_bytes), true);
		print_peak(&usage, "mappings", offsetof(struct usage_point, peak_mappings), false);
		print_trend(&usage);
	}
	say_coverage(&usage.coverage, BASIS_MAPPINGS);
	return status;
}

const struct command command_usage = {
	.name = "usage",
	.arguments = "PID",
	.summary = "Show a process's memory by kind, and its trend",
	.details =
		"Each row is the state at its time. The trend is that of the second half of the rows,\n"
		"and says when the number of mappings will meet vm.max_map_count.\n",
	.examples = "  mmapctl usage 4242\n"
		    "  mmapctl usage 4242 --since -1h --interval 1min --json\n",
	.options =
		(const struct command_option[]){
			{ "interval", 'i', "SPAN", "A row this often (whatever makes up to 40)" },
			{ 0 },
		},
	.takes = TAKES_ALL | TAKES_PID_ARGUMENT,
	.run = run,
};
