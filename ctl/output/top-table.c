#include "output/top-table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/message.h"
#include "cli/options.h"
#include "output/output.h"

#define NOISE_MARK "~"

int top_read_options(const struct invocation *invocation, struct top_options *ret)
{
	static const char *const orders[] = {
		[RANK_BY_SELF] = "self", [RANK_BY_TOTAL] = "total", NULL
	};
	struct selection now = invocation->selection, baseline = now;
	uint64_t limit = 0;
	unsigned order = RANK_BY_SELF;

	int status = option_choice(invocation, "sort", orders, &order);
	if (status == 0)
		status = option_limit(invocation, TOP_TABLE_ROWS, &limit);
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

static void print_sum(struct output *out, const char *key, const char *title,
		      const struct ranking *ranking, const struct profile_sums *sums,
		      enum ranking_order order)
{
	const struct profile_values *values = profile_values_of(ranking->type);
	uint64_t count = order == RANK_BY_SELF ? sums->self : sums->total;
	uint64_t weight = order == RANK_BY_SELF ? sums->self_weight : sums->total_weight;
	uint64_t value = values->shows_count ? count : weight;
	enum value_unit unit = values->shows_count ? values->count.unit : values->weight.unit;

	output_count(out, key, NULL, value);
	output_cell(out, title, "%s", format_value(value, unit).text);
}

static void print_change(struct output *out, const struct ranking *ranking,
			 const struct ranking_row *row, enum ranking_order order)
{
	double change = ranking_change(ranking, row, order);
	int64_t time_change = ranking_weight_change(row, order);
	bool is_noise = ranking_change_is_noise(ranking, row, order),
	     time_is_noise = ranking_weight_change_is_noise(row, order);

	output_cell(out, "CHANGE", "%s%+.1f%%", is_noise ? NOISE_MARK : "", 100 * change);
	output_fraction(out, "change", NULL, change);
	output_bool(out, "change_is_noise", NULL, is_noise);
	output_cell(out, "CPU-CHANGE", "%s%c%s", time_is_noise ? NOISE_MARK : "",
		    time_change < 0 ? '-' : '+', format_span((uint64_t)llabs(time_change)).text);
	output_fraction(out, "cpu_seconds_change", NULL, (double)time_change / SECOND);
	output_bool(out, "cpu_change_is_noise", NULL, time_is_noise);
	output_fraction(out, "baseline_share", "BEFORE",
			profile_share(&row->baseline, order, ranking->baseline_count,
				      ranking->baseline_weight));
	print_sum(out, "baseline_self", NULL, ranking, &row->baseline, RANK_BY_SELF);
	print_sum(out, "baseline_total", NULL, ranking, &row->baseline, RANK_BY_TOTAL);
}

static void print_source(struct output *out, const struct profile_function *function, bool by_line)
{
	_cleanup_(buffer_done) struct buffer place = { 0 };
	const char *slash = strrchr(function->file, '/');

	output_string(out, "file", NULL, *function->file ? function->file : NULL);
	if (function->line)
		output_count(out, "line", NULL, function->line);
	else
		output_null(out, "line", NULL);
	output_bool(out, "inlined", NULL, function->inlined);
	if (!by_line)
		return;
	if (function->line)
		buffer_printf(&place, "%s:%" PRIu32, slash ? slash + 1 : function->file,
			      function->line);
	else
		buffer_puts(&place, "-");
	output_buffer(out, NULL, "LINE", &place);
}

static void print_subject(struct output *out, const struct ranking_row *row, enum top_rows rows)
{
	_cleanup_(buffer_done) struct buffer module = { 0 };

	if (rows >= ROWS_OF_PROCESSES) {
		output_count(out, "pid", "PID", row->details->pid);
		if (rows == ROWS_OF_THREADS)
			output_count(out, "tid", "TID", row->details->tid);
		output_string(out, "comm", "COMM", row->function);
		return;
	}
	output_string(out, "runtime", NULL, profile_runtime_of(row->object));
	output_string(out, "object", NULL, rows == ROWS_OF_OBJECTS ? row->function : row->object);
	if (rows == ROWS_OF_FUNCTIONS && row->details)
		profile_put_module(row->details, &module);
	else
		buffer_puts(&module, rows == ROWS_OF_OBJECTS ? row->function : row->object);
	output_buffer(out, NULL, "OBJECT", &module);
	if (rows == ROWS_OF_OBJECTS)
		return;
	if (row->details)
		print_source(out, row->details, rows == ROWS_OF_LINES);
	output_string(out, "function", "FUNCTION", row->function);
}

static void print_row(struct output *out, const struct ranking *ranking,
		      const struct ranking_row *row, const struct top_options *options)
{
	if (ranking->has_baseline)
		print_change(out, ranking, row, options->order);
	output_fraction(out, "self_share", "SELF%",
			profile_share(&row->now, RANK_BY_SELF, ranking->count, ranking->weight));
	print_sum(out, "self", "SELF", ranking, &row->now, RANK_BY_SELF);

	/* For a process or a thread, the two are the same. */
	bool has_total = options->rows < ROWS_OF_PROCESSES;
	output_fraction(out, "total_share", has_total ? "TOTAL%" : NULL,
			profile_share(&row->now, RANK_BY_TOTAL, ranking->count, ranking->weight));
	print_sum(out, "total", has_total ? "TOTAL" : NULL, ranking, &row->now, RANK_BY_TOTAL);
	print_subject(out, row, options->rows);
}

static void print_heading(const struct ranking *ranking)
{
	const struct profile_values *values = profile_values_of(ranking->type);
	const struct value_type *weight = &values->weight;

	progress_clear();
	printf("%" PRIu64 " %s, %s %s%s", ranking->count, values->count.name,
	       format_value(ranking->weight, weight->unit).text,
	       weight->unit == UNIT_COUNT ? "" : "of ", weight->label);
	if (ranking->has_baseline)
		printf("; before: %" PRIu64 " %s, %s\n" NOISE_MARK
		       " marks a change that sampling noise can explain",
		       ranking->baseline_count, values->count.name,
		       format_value(ranking->baseline_weight, weight->unit).text);
	printf("\n\n");
	fflush(stdout);
}

int top_print(struct ranking *ranking, const struct top_options *options)
{
	_cleanup_(output_done) struct output out =
		output_for(&(struct invocation){ .json = options->json });
	size_t shown = MIN(options->limit, ranking->rows.n);

	ranking_sort(ranking, options->order);
	if (!options->json && shown > 0)
		print_heading(ranking);
	for (size_t i = 0; i < shown; i++) {
		print_row(&out, ranking, &ranking->rows.items[i], options);
		output_end_row(&out, options->certain);
	}

	int status = output_finish(&out);
	say_if_limited(ranking->rows.n, options->limit,
		       options->rows == ROWS_OF_FUNCTIONS ? "more functions" : "more rows");
	return status;
}
