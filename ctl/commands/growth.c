#include "answers/growth.h"

#include <inttypes.h>

#include "cli/message.h"
#include "cli/options.h"
#include "cli/reading.h"
#include "output/stacks.h"

#define TABLE_ROWS 20

static void print_row(struct output *out, const struct found_process *process,
		      const struct growth *growth, const struct growth_row *row, bool has_stacks)
{
	const struct text *path = path_of(row->file);

	output_size(out, "bytes", "BYTES", row->bytes);
	output_count(out, "count", "COUNT", (uint64_t)row->count);
	output_count(out, "lines", "LINES", (uint64_t)row->lines);
	if (out->json) {
		output_process(out, process->pid, process->id.text);
		output_path(out, NULL, path);
		output_bool(out, "mixed", NULL, row->mixed);
		output_bool(out, "split", NULL, row->split);
	} else {
		const char *parts[3] = { path ? path->bytes : "[anon]" };
		size_t n = 1;

		if (row->mixed)
			parts[n++] = "and others";
		if (row->split)
			parts[n++] = "(older, split)";
		output_strings(out, NULL, "PATH", parts, n, " ");
	}
	output_stack(out, has_stacks ? "STACK" : NULL, &growth->names, row->stack);
}

static void say_about_stacks(const struct replay *replay)
{
	const struct coverage *coverage = replay_coverage(replay);
	uint64_t size = replay_model(replay)->recording.map_stacks_size;

	if (!(coverage->recorded_ever & RECORDED_MAP_STACKS)) {
		say("call stacks were not recorded, so mappings are grouped by name; "
		    "run mmapd with %s",
		    recorded_option(RECORDED_MAP_STACKS));
		return;
	}
	say_if_partly_recorded(coverage, RECORDED_MAP_STACKS);
	if (size > replay_model(replay)->recording.page_size)
		say("mappings below %s have no stack (%s), and are grouped by name",
		    format_size(size).text, recorded_option(RECORDED_MAP_STACKS));
}

static void say_if_lines_differ(const struct growth *growth)
{
	for (size_t i = 1; i < growth->rows.n; i++) {
		if (growth->rows.items[i].lines > 2 * growth->rows.items[0].lines + 16) {
			say("the kernel merged most of the first row's mappings; "
			    "--sort lines shows what counts against vm.max_map_count");
			return;
		}
	}
}

static int run(const struct invocation *invocation)
{
	static const char *const orders[] = { [GROWTH_BY_BYTES] = "bytes",
					      [GROWTH_BY_COUNT] = "count",
					      [GROWTH_BY_LINES] = "lines",
					      NULL };
	unsigned order = GROWTH_BY_BYTES;
	uint64_t limit;

	int status = option_limit(invocation, TABLE_ROWS, &limit)
			     ?: option_choice(invocation, "sort", orders, &order);
	if (status != 0)
		return status;

	_cleanup_(reading_done) struct reading reading = { 0 };
	_cleanup_(growth_done) struct growth growth = { 0 };
	struct found_process process;
	struct mmapd_error err;

	if (process_find(invocation->dir, &invocation->selection, &process, &err) < 0)
		return fail(&err);
	struct selection alone = process_life(&process, &invocation->selection);
	if (reading_open(&reading, invocation->dir, &alone, &err) < 0 ||
	    growth_measure(reading.replay, process.pid, reading.symbolizer, &growth, &err) < 0)
		return fail(&err);

	const struct coverage *coverage = replay_coverage(reading.replay);
	if (growth.rows.n == 0 && coverage_require(coverage, RECORDED_DATA, &err) < 0)
		return fail(&err);
	bool certain = say_coverage(coverage, BASIS_MAPPINGS);
	say_about_stacks(reading.replay);
	growth_sort(&growth, order);

	_cleanup_(output_done) struct output out = output_for(invocation);
	for (size_t i = 0; i < MIN(limit, growth.rows.n); i++) {
		print_row(&out, &process, &growth, &growth.rows.items[i],
			  growth.names.stacks.n > 0);
		output_end_row(&out, certain);
	}
	status = output_finish(&out);

	if (growth.rows.n == 0)
		say("nothing that process %u mapped in the window is left; its %s are older",
		    process.pid, format_size(growth.older_bytes).text);
	say_if_limited(growth.rows.n, limit, "smaller rows");
	if (order == GROWTH_BY_COUNT)
		say_if_lines_differ(&growth);
	return status;
}

const struct command command_growth = {
	.name = "growth",
	.arguments = "PID",
	.summary = "Show what a process mapped in the window and still has at its end",
	.details =
		"Rows are call stacks, innermost function first, where mmapd ran with --map-stacks,\n"
		"and else names. COUNT counts mappings; LINES, those of them that the kernel did\n"
		"not merge with a neighbour, which is what vm.max_map_count limits.\n",
	.examples = "  mmapctl growth 4711 --since -1h\n"
		    "  mmapctl growth 4711 --sort count\n",
	.options =
		(const struct command_option[]){
			{ "sort", 0, "bytes|count|lines", "What comes first (bytes)" },
			LIMIT_OPTION(TABLE_ROWS),
			{ 0 },
		},
	.takes = TAKES_ALL | TAKES_PID_ARGUMENT,
	.run = run,
};
