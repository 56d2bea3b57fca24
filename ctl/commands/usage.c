#include <inttypes.h>
#include <langinfo.h>
#include <stdio.h>

#include "answers/growers.h"
#include "cli/message.h"
#include "cli/options.h"
#include "output/fields.h"

#define SPARKLINE_WIDTH 48
#define TABLE_ROWS 20

static void output_rate(struct output *out, const char *key, double rate, uint64_t span)
{
	if (span)
		output_fraction(out, key, NULL, rate);
	else
		output_null(out, key, NULL);
}

static void output_outlook(struct output *out, const struct usage_point *point,
			   const struct memory_rates *rates, const struct outlook *outlook)
{
	output_optional_size(out, "memory_limit_bytes", NULL, outlook->memory.value);
	output_string(out, "memory_limit", NULL,
		      outlook->memory.kind ? limit_name(outlook->memory.kind) : NULL);
	output_rate(out, "resident_bytes_per_second", rates->resident, rates->resident_span);
	output_rate(out, "mappings_per_second", rates->mappings, rates->mapped_span);
	output_rate(out, "bytes_per_second", rates->mapped, rates->mapped_span);
	output_time(out, "memory_limit_at", NULL, usage_limit_at(point, &outlook->memory));
	output_time(out, "limit_at", NULL, usage_limit_at(point, &outlook->map_count));
}

static void output_mapped(struct output *out, const struct usage_point *point, bool has_kinds)
{
	static const char *const titles[KIND_COUNT] = {
		[KIND_HEAP] = "HEAP", [KIND_STACK] = "STACK",	[KIND_ANONYMOUS] = "ANON",
		[KIND_FILE] = "FILE", [KIND_SHARED] = "SHARED", [KIND_CODE] = "CODE",
	};

	output_count(out, "mappings", "MAPPINGS", point->mappings);
	output_size(out, "mapped_bytes", "MAPPED", point->bytes);
	output_open(out, "by_kind");
	for (int kind = 0; kind < KIND_COUNT; kind++)
		output_size(out, mapping_kind_name(kind), has_kinds ? titles[kind] : NULL,
			    point->by_kind[kind]);
	output_close(out);
}

static void output_point(struct output *out, const struct usage *usage, size_t index)
{
	const struct usage_point *point = &usage->points.items[index];

	output_time(out, "time", "TIME", point->wall);
	output_count(out, "pid", NULL, usage->process.pid);
	output_string(out, "process", NULL, usage->process.id.text);
	output_resident(out, &point->usage, true);
	output_mapped(out, point, true);
	output_count(out, "peak_mappings", NULL, point->peak_mappings);
	output_size(out, "peak_bytes", NULL, point->peak_bytes);
	output_count(out, "max_map_count", NULL, usage->max_map_count);
	if (index + 1 == usage->points.n)
		output_outlook(out, point, &usage->rates, &usage->outlook);
	else
		output_outlook(out, point, &(struct memory_rates){ 0 },
			       &(struct outlook){ .memory = point->memory_limit });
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

static void print_label(const struct usage *usage, const char *label, size_t field)
{
	printf("%-10s", label);
	if (isatty(STDOUT_FILENO))
		print_sparkline(usage, field);
}

/* Returns the seconds that a rate over @span is best given for. */
static double rate_unit(uint64_t span)
{
	return span > 10 * MINUTE ? 3600 : 1;
}

static void print_rate(const char *amount, uint64_t span)
{
	if (span)
		printf("; %s %s, measured over %s", amount,
		       rate_unit(span) > 1 ? "an hour" : "a second", format_span(span).text);
	putchar('\n');
}

static void print_trends(const struct usage *usage)
{
	const struct memory_rates *rates = &usage->rates;
	const struct event_usage *last = &usage->points.items[usage->points.n - 1].usage;
	uint64_t peak =
		highest(usage, offsetof(struct usage_point, usage.peak_bytes), 0, usage->points.n);
	uint64_t seen = highest(usage, offsetof(struct usage_point, usage.resident_bytes), 0,
				usage->points.n);
	struct formatted mappings;

	if (peak || seen) {
		print_label(usage, "resident", offsetof(struct usage_point, usage.resident_bytes));
		printf("peak %s%s",
		       peak && (last->is_final || !usage->process.ended) ? "" : "at least ",
		       format_size(MAX(peak, seen)).text);
		print_rate(format_growth(rates->resident * rate_unit(rates->resident_span)).text,
			   rates->resident_span);
	}
	print_label(usage, "mapped", offsetof(struct usage_point, peak_bytes));
	printf("peak %s", format_size(highest(usage, offsetof(struct usage_point, peak_bytes), 0,
					      usage->points.n))
				  .text);
	print_rate(format_growth(rates->mapped * rate_unit(rates->mapped_span)).text,
		   rates->mapped_span);

	print_label(usage, "mappings", offsetof(struct usage_point, peak_mappings));
	printf("peak %" PRIu64,
	       highest(usage, offsetof(struct usage_point, peak_mappings), 0, usage->points.n));
	snprintf(mappings.text, sizeof(mappings.text), "%+.1f",
		 rates->mappings * rate_unit(rates->mapped_span));
	print_rate(mappings.text, rates->mapped_span);
}

static void print_limit(const struct usage *usage, const struct limit_outlook *limit, uint64_t span)
{
	const struct usage_point *last = &usage->points.items[usage->points.n - 1];

	if (limit->kind == LIMIT_MAP_COUNT)
		printf("limit     %" PRIu64 " of vm.max_map_count's %" PRIu64, limit->used,
		       limit->value);
	else if (limit->kind)
		printf("limit     %s of %s's %s", format_size(limit->used).text,
		       limit->kind == LIMIT_CGROUP ? "the cgroup" : limit_name(limit->kind),
		       format_size(limit->value).text);
	else
		return;

	if (limit_is_reached(limit))
		puts("; it is reached");
	else if (usage->refused_by & 1U << limit->kind)
		printf("; it was met, and memory was refused: see 'mmapctl why %" PRIu32 "'\n",
		       usage->process.pid);
	else if (limit->time_left)
		printf("; %s it is met in %s, at %s\n",
		       limit->kind == LIMIT_CGROUP && usage->rates.others > 0
			       ? "at this rate and that of the cgroup's other processes,"
			       : "at this rate",
		       format_span(limit->time_left).text,
		       format_local_time(usage_limit_at(last, limit), 0).text);
	else
		puts(usage->process.has_died || !span ? "" : "; not met at this rate");
}

static void print_summary(const struct usage *usage)
{
	putchar('\n');
	print_trends(usage);
	print_limit(usage, &usage->outlook.cgroup, usage->rates.resident_span);
	print_limit(usage, &usage->outlook.address_space, usage->rates.mapped_span);
	print_limit(usage, &usage->outlook.map_count, usage->rates.mapped_span);
	if (usage->process.has_died)
		printf("ended     at the last row; 'mmapctl why %" PRIu32 "' says how\n",
		       usage->process.pid);
}

static int show_process(const struct invocation *invocation)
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
	if (!out.json)
		print_summary(&usage);
	say_coverage(&usage.coverage, BASIS_MAPPINGS);
	return status;
}

static void output_nearest_limit(struct output *out, const struct grower *row)
{
	const struct limit_outlook *limit = outlook_nearest(&row->outlook);

	output_string(out, NULL, "LIMIT", limit->kind ? limit_name(limit->kind) : NULL);
	output_cell(out, "MET IN", "%s",
		    row->has_ended     ? "ended"
		    : limit->time_left ? format_span(limit->time_left).text
				       : "-");
}

static void output_grower(struct output *out, const struct grower *row,
			  const struct coverage *coverage, uint64_t max_map_count)
{
	output_time(out, "time", NULL, row->last.wall);
	output_process(out, row->pid, row->id.text);
	output_cell(out, "GROWTH", "%s%s",
		    row->rates.resident_span ? format_growth(row->rates.resident).text : "-",
		    row->rates.resident_span ? "/s" : "");
	output_resident(out, &row->last.usage, true);
	output_optional_size(out, NULL, "PEAK", row->last.usage.peak_bytes);
	output_mapped(out, &row->last, false);
	output_count(out, "max_map_count", NULL, max_map_count);
	output_outlook(out, &row->last, &row->rates, &row->outlook);
	output_nearest_limit(out, row);
	output_bool(out, "ended", NULL, row->has_ended);
	output_text(out, "comm", "COMM", row->comm);
	output_end_row(out,
		       row->last.certain && !coverage_has_gap(coverage, row->pid, row->last.wall,
							      row->last.wall + 1));
}

static int rank_processes(const struct invocation *invocation)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	_cleanup_(replay_freep) struct replay *replay = NULL;
	_cleanup_(growers_done) struct growers growers = { 0 };
	struct mmapd_error err;
	uint64_t limit;

	int status = option_limit(invocation, TABLE_ROWS, &limit);
	if (status)
		return status;
	if (option_value(invocation, "interval"))
		return usage_error(invocation, "--interval needs one PID");
	if (replay_open(invocation->dir, &invocation->selection, &replay, &err) < 0)
		return fail(&err);
	replay_set_progress(replay, progress_show, "Reading");
	if (growers_rank(replay, &growers, &err) < 0)
		return fail(&err);

	for (size_t i = 0; i < MIN(limit, growers.rows.n); i++)
		output_grower(&out, &growers.rows.items[i], replay_coverage(replay),
			      replay_model(replay)->recording.max_map_count);
	status = output_finish(&out);
	if (growers.rows.n == 0)
		say("no process matches");
	say_if_limited(growers.rows.n, limit, "slower processes");
	if (growers.n_left_out)
		say("of the processes that have ended, the slowest %" PRIu64 " are left out",
		    growers.n_left_out);
	say_coverage(replay_coverage(replay), BASIS_MAPPINGS);
	return status;
}

static int run(const struct invocation *invocation)
{
	return selection_is_one_process(&invocation->selection) ? show_process(invocation)
								: rank_processes(invocation);
}

const struct command command_usage = {
	.name = "usage",
	.arguments = "[PID]",
	.summary = "Show a process's memory and its trend, or which processes grow",
	.details =
		"With a PID, each row is its state at that time. The trends are those of the second\n"
		"half, and say when it will meet its cgroup's limit, RLIMIT_AS or vm.max_map_count.\n"
		"Without one, each row is a process, and the fastest to grow comes first.\n",
	.examples = "  mmapctl usage --since -1h\n"
		    "  mmapctl usage 4242\n"
		    "  mmapctl usage 4242 --since -1h --interval 1min --json\n",
	.options =
		(const struct command_option[]){
			{ "interval", 'i', "SPAN", "A row this often (whatever makes up to 40)" },
			LIMIT_OPTION(TABLE_ROWS),
			{ 0 },
		},
	.takes = TAKES_ALL | TAKES_OPTIONAL_PID,
	.run = run,
};
