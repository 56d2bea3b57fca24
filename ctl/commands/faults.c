#include "answers/faults.h"

#include <inttypes.h>

#include "cli/message.h"
#include "cli/options.h"
#include "cli/reading.h"
#include "output/stacks.h"

#define TABLE_ROWS 30

static void print_owner(struct output *out, const struct fault_row *row)
{
	if (row->pid) {
		output_process(out, row->pid, row->process.text);
		return;
	}
	output_null(out, "pid", NULL);
	output_null(out, "process", NULL);
	output_cell(out, "PID", "several");
}

static void print_mapping(struct output *out, const struct fault_row *row)
{
	print_owner(out, row);
	if (row->start)
		output_address(out, "start", "START", row->start);
	else
		output_null(out, "start", "START");
	if (row->unmapped)
		output_null(out, "path", "PATH");
	else
		output_path(out, "PATH", row->name);
}

static void print_function(struct output *out, const struct profile *names,
			   const struct profile_stack *stack)
{
	const struct profile_function *function =
		stack->depth ? names->functions.items[stack->functions[0]] : NULL;

	output_string(out, "function", "FUNCTION", function ? function->name : NULL);
	output_string(out, "object", "OBJECT", function ? function->object : NULL);
}

static void print_row(struct output *out, const struct faults *faults, const struct fault_row *row,
		      enum fault_grouping grouping)
{
	output_count(out, "count", "FAULTS", row->count);
	output_size(out, "bytes", "BYTES", row->count * faults->page_size);
	output_string(out, "kind", "KIND", fault_kind_name(row->kind));
	output_bool(out, "scaled", NULL, faults->period > 1);
	switch (grouping) {
	case FAULTS_BY_MAPPING:
		print_mapping(out, row);
		break;
	case FAULTS_BY_FUNCTION:
		print_function(out, &faults->names, row->stack);
		break;
	case FAULTS_BY_STACK:
		output_stack(out, "STACK", &faults->names, row->stack);
		break;
	case FAULTS_BY_PROCESS:
		print_owner(out, row);
		output_text(out, "comm", "COMM", row->name);
		break;
	}
}

static int print(const struct invocation *invocation, const struct faults *faults,
		 enum fault_grouping grouping, unsigned kind, uint64_t limit)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	enum basis basis = grouping == FAULTS_BY_MAPPING ? BASIS_BOTH : BASIS_SAMPLES;
	size_t matches = 0;

	bool certain = say_coverage(&faults->coverage, basis);

	say_unread_runtimes(&faults->names);
	say_if_partly_recorded(&faults->coverage, RECORDED_FAULTS);
	for (size_t i = 0; i < faults->rows.n; i++) {
		const struct fault_row *row = faults->rows.items[i];

		if (kind != FAULT_KIND_COUNT && row->kind != kind)
			continue;
		if (++matches <= limit) {
			print_row(&out, faults, row, grouping);
			output_end_row(&out, certain);
		}
	}
	int status = output_finish(&out);

	if (matches == 0)
		say("no such page fault was sampled in the window");
	say_if_limited(matches, limit, "smaller rows");
	if (faults->period > 1)
		say("the counts are estimates, scaled up from one fault in %" PRIu64,
		    faults->period);
	if (matches > 0 && (grouping == FAULTS_BY_FUNCTION || grouping == FAULTS_BY_STACK) &&
	    (kind == FAULT_KIND_COUNT || kind == FAULT_FIRST_TOUCH))
		say("the code that first touches a page is often not the code that keeps it; to find a leak, use mmapd --heap and 'mmapctl growth'");
	if (faults->folded)
		say("there are over %d rows, so the smallest are summed by name, with no start",
		    FAULT_ROWS_MAX);
	return status;
}

static int run(const struct invocation *invocation)
{
	static const char *const groupings[] = { [FAULTS_BY_MAPPING] = "mapping",
						 [FAULTS_BY_FUNCTION] = "function",
						 [FAULTS_BY_STACK] = "stack",
						 [FAULTS_BY_PROCESS] = "process",
						 NULL };
	const char *kinds[FAULT_KIND_COUNT + 1] = { 0 };
	unsigned grouping = FAULTS_BY_MAPPING, kind = FAULT_KIND_COUNT;
	uint64_t limit;

	for (unsigned i = 0; i < FAULT_KIND_COUNT; i++)
		kinds[i] = fault_kind_name(i);
	int status = option_limit(invocation, TABLE_ROWS, &limit);
	if (status == 0)
		status = option_choice(invocation, "by", groupings, &grouping);
	if (status == 0)
		status = option_choice(invocation, "kind", kinds, &kind);
	if (status != 0)
		return status;

	_cleanup_(reading_done) struct reading reading = { 0 };
	_cleanup_(faults_done) struct faults faults = { 0 };
	struct mmapd_error err;

	if (reading_open(&reading, invocation->dir, &invocation->selection, &err) < 0 ||
	    faults_measure(reading.replay, grouping, reading.symbolizer, &faults, &err) < 0)
		return fail(&err);
	if (invocation->selection.pid && !faults.met_process &&
	    process_not_found(reading.replay, &invocation->selection, &err) < 0)
		return fail(&err);
	return print(invocation, &faults, grouping, kind, limit);
}

const struct command command_faults = {
	.name = "faults",
	.summary = "Show which mappings and code take page faults, and of what kind",
	.details = "Needs mmapd --faults N. The children of selected processes are included.\n"
		   "The kinds are first-touch, file-read, copy-on-write, shared-write and other.\n"
		   "BYTES counts one base page for each fault. To find a leak, use growth.\n",
	.examples = "  mmapctl faults --pid 4711\n"
		    "  mmapctl faults --unit gunicorn --kind copy-on-write --by stack\n",
	.options =
		(const struct command_option[]){
			{ "by", 0, "mapping|function|stack|process", "What a row is (mapping)" },
			{ "kind", 0, "KIND", "Only faults of this kind" },
			LIMIT_OPTION(TABLE_ROWS),
			{ 0 },
		},
	.takes = TAKES_ALL,
	.run = run,
};
