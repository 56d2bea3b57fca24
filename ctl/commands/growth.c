#include <inttypes.h>

#include "cli/message.h"
#include "cli/options.h"
#include "cli/reading.h"
#include "output/growth-table.h"

#define TABLE_ROWS 20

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

static bool has_kind(const struct growth *growth, enum growth_kind kind)
{
	for (size_t i = 0; i < growth->rows.n; i++)
		if (growth->rows.items[i].kind == kind)
			return true;
	return false;
}

static void say_if_empty(const struct growth *growth)
{
	if (growth->rows.n > 0)
		return;
	if (growth->processes.n == 1)
		say("nothing that process %" PRIu32
		    " mapped in the window is left; its %s are older. "
		    "It can still have grown within those: see 'mmapctl usage %" PRIu32 "'",
		    growth->processes.items[0].pid,
		    format_size(growth->processes.items[0].older_bytes).text,
		    growth->processes.items[0].pid);
	else
		say("%s", growth->processes.n ? "nothing that was mapped in the window is left"
					      : "no process matches");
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

	struct selection selection = invocation->selection;
	bool is_one = selection_is_one_process(&selection);
	if (is_one && process_find(invocation->dir, &selection, &process, &err) < 0)
		return fail(&err);
	if (is_one)
		selection = process_life(&process, &invocation->selection);
	if (reading_open(&reading, invocation->dir, &selection, &err) < 0)
		return fail(&err);
	if (is_one)
		replay_focus(reading.replay, process.pid);
	if (growth_measure(reading.replay, reading.symbolizer, &growth, &err) < 0)
		return fail(&err);

	const struct coverage *coverage = replay_coverage(reading.replay);
	bool has_allocations = has_kind(&growth, GROWTH_ALLOCATIONS);
	if ((is_one && growth.processes.n == 0 &&
	     process_not_found(reading.replay, &invocation->selection, &err) < 0) ||
	    (growth.rows.n == 0 && coverage_require(coverage, RECORDED_DATA, &err) < 0))
		return fail(&err);
	say_coverage(coverage, has_allocations ? BASIS_BOTH : BASIS_MAPPINGS);
	if (!has_allocations)
		say_about_stacks(reading.replay);
	growth_sort(&growth, order);

	_cleanup_(output_done) struct output out = output_for(invocation);
	output_growth(&out, &growth, limit, !is_one, coverage);
	status = output_finish(&out);

	say_if_empty(&growth);
	say_about_growth(&growth, limit);
	say_if_limited(growth.rows.n, limit, "smaller rows");
	if (order == GROWTH_BY_COUNT)
		say_if_lines_differ(&growth);
	return status;
}

const struct command command_growth = {
	.name = "growth",
	.arguments = "[PID]",
	.summary = "Show what was mapped or allocated in the window, and is still there",
	.details =
		"KIND is mapping, for memory that was mapped for one caller; pool, for an allocator's\n"
		"own growth; or allocations, for live blocks of malloc's, which need mmapd --heap.\n"
		"Mappings have stacks if mmapd ran with --map-stacks, and are else grouped by name.\n"
		"LINES counts the mappings that the kernel did not merge with a neighbour, which is\n"
		"what vm.max_map_count limits. A process that has ended counts as it was last.\n",
	.examples = "  mmapctl growth 4711 --since -1h\n"
		    "  mmapctl growth --unit redis\n"
		    "  mmapctl growth 4711 --sort count\n",
	.options =
		(const struct command_option[]){
			{ "sort", 0, "bytes|count|lines", "What comes first (bytes)" },
			LIMIT_OPTION(TABLE_ROWS),
			{ 0 },
		},
	.takes = TAKES_ALL | TAKES_OPTIONAL_PID,
	.run = run,
};
