#include <inttypes.h>

#include "answers/usage.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/symbols.h"
#include "output/ending-account.h"
#include "output/ending-text.h"
#include "output/fields.h"
#include "output/growth-table.h"

/* For an OOM kill. */
#define LAST_MINUTES (5 * MINUTE)
#define GROWTH_ROWS 5

/* Each address takes a reading of that process's life, so a longer list does without. */
#define RESOLVED_ROWS_MAX 32

struct why_state {
	const struct invocation *invocation;
	struct output out;
	struct symbolizer *symbolizer;
	struct endings endings;
};

static void why_state_done(struct why_state *state)
{
	endings_done(&state->endings);
	symbolizer_free(state->symbolizer);
	output_done(&state->out);
}

static int resolve_address(struct why_state *state, const struct ending *ending,
			   struct crash_address *address)
{
	return state->endings.rows.n > RESOLVED_ROWS_MAX
		       ? 0
		       : crash_address_resolve(address, state->invocation->dir, state->symbolizer,
					       ending);
}

static void output_address_facts(struct output *out, const struct crash_address *address)
{
	const struct occupant *occupant = address->row.occupant;

	output_text(out, "address_path", NULL, occupant ? path_of(occupant->mapping.file) : NULL);
	output_string(out, "address_symbol", NULL, address->symbol.name);
	output_time(out, "address_unmapped_at", NULL, occupant ? occupant->unmapped_at : 0);
}

static int output_row(struct why_state *state, const struct ending *ending)
{
	_cleanup_(crash_address_done) struct crash_address address = { 0 };
	_cleanup_(buffer_done) struct buffer summary = { 0 }, lines = { 0 };
	const struct event_refusal *refusal = &ending->refusals[0].refusal;
	const char *functions[STACK_DEPTH_MAX + 1];
	struct output *out = &state->out;

	if ((out->json || ending->jumped_astray) && resolve_address(state, ending, &address) < 0)
		return -ENOMEM;
	put_ending_summary(&summary, ending);
	output_time(out, "time", "TIME", ending->time.wall);
	output_process(out, ending->pid, ending->id.text);
	output_text(out, "comm", "COMM", ending->comm);
	output_text(out, "cgroup", NULL, ending->cgroup);
	output_text(out, "namespace", NULL, ending->pod.namespace_name);
	output_text(out, "pod", NULL, ending->pod.name);
	output_string(out, "cause", "CAUSE", ending_cause_name(ending->cause));
	output_exit_status(out, "STATUS", &ending->exit);
	output_string(out, "reason", NULL,
		      ending->signal.number ? signal_reason_name(ending->signal.reason) : NULL);
	output_signal_origin(out, &ending->signal);
	output_text(out, "sender_comm", NULL, ending->signal.sender_comm);
	output_address_facts(out, &address);
	if (ending->tid)
		output_count(out, "tid", NULL, ending->tid);
	else
		output_null(out, "tid", NULL);
	output_optional_size(out, "peak_resident_bytes", "PEAK", ending_peak(ending));
	output_optional_size(out, "memory_limit_bytes", NULL, ending_memory_limit(ending));
	output_optional_size(out, "refused_bytes", NULL, refusal->bytes);
	output_string(out, "refused_by", NULL, refusal->limit ? limit_name(refusal->limit) : NULL);
	output_slice(out, NULL, "WHY", (struct slice){ (const char *)summary.data, summary.size });
	out->cut_title = "STACK";

	size_t depth = name_crash_stack(&state->endings.names, ending, &address, functions);
	output_strings(out, "stack", "STACK", functions, out->json ? depth : MIN(depth, 8), " < ");
	add_stack_lines(&state->endings.names, ending->stack, depth, NULL, &lines, functions);
	output_strings(out, "stack_lines", NULL, functions, depth, "");
	output_end_row(out, ending->certain);
	return summary.failed || lines.failed ? -ENOMEM : 0;
}

static int print_what_grew(struct why_state *state, const struct ending *ending,
			   struct mmapd_error *err)
{
	const char *dir = state->invocation->dir;
	const struct selection window = { .pid = ending->id.text,
					  .since = ending->time.wall - LAST_MINUTES,
					  .until = ending->time.wall };
	_cleanup_(replay_freep) struct replay *replay = NULL;
	_cleanup_(usage_done) struct usage usage = { 0 };
	_cleanup_(growth_done) struct growth growth = { 0 };
	struct buffer *text = &state->out.pending;

	int r = usage_measure(&usage, dir, &window, &(struct usage_options){ 0 }, err);
	if (r < 0)
		return r == -ENOMEM ? r : 0;
	if (usage.rates.resident_span)
		buffer_printf(text, "trend     %s resident a second, measured over %s\n",
			      format_growth(usage.rates.resident).text,
			      format_span(usage.rates.resident_span).text);

	struct selection life = process_life(&usage.process, &window);
	r = replay_open(dir, &life, &replay, err);
	if (r < 0)
		return r;
	replay_focus(replay, ending->pid);
	r = growth_measure(replay, state->symbolizer, &growth, err);
	if (r < 0)
		return r;

	struct formatted span = format_span(saturating_sub(life.until, life.since));
	buffer_printf(
		text,
		growth.rows.n
			? "\nWhat it mapped or allocated in its last %s, and kept:\n"
			: "\nIt mapped nothing in its last %s, and grew within what it had.\n",
		span.text);
	growth_sort(&growth, GROWTH_BY_BYTES);
	output_growth(&state->out, &growth, GROWTH_ROWS, false, replay_coverage(replay));
	r = output_finish(&state->out);
	say_about_growth(&growth, GROWTH_ROWS);
	return r;
}

/* Returns the exit status. */
static int print_account(struct why_state *state, const struct ending *ending)
{
	_cleanup_(crash_address_done) struct crash_address address = { 0 };
	struct mmapd_error err;

	if (resolve_address(state, ending, &address) < 0)
		return fail_no_memory();
	put_ending_account(&state->out.pending, ending, &state->endings.names, &address);
	if (ending->cause != CAUSE_OOM)
		return output_finish(&state->out);

	int r = print_what_grew(state, ending, &err);
	return r < 0 ? fail(&err) : r ?: !output_flush(&state->out);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(why_state_done) struct why_state state = { invocation, output_for(invocation) };
	const struct endings *endings = &state.endings;
	struct mmapd_error err;
	int status = 0;

	if (symbols_open(invocation->dir, &state.symbolizer, &err) < 0 ||
	    endings_find(&state.endings, invocation->dir, &invocation->selection, state.symbolizer,
			 progress_show, "Reading", &err) < 0)
		return fail(&err);
	if (endings->rows.n == 1 && !invocation->json) {
		status = print_account(&state, endings->rows.items[0]);
	} else {
		for (size_t i = 0; i < endings->rows.n; i++)
			if (output_row(&state, endings->rows.items[i]) < 0)
				return fail_no_memory();
		status = output_finish(&state.out);
	}

	if (endings->rows.n == 0 && !invocation->json)
		say("no process is known to have crashed, been killed or been refused memory; 'mmapctl ps' has every exit code");
	if (endings->n_unknown)
		say("how %" PRIu64 " more ended is unknown: that takes BPF, and no gap",
		    endings->n_unknown);
	else if (endings->coverage.missing_ever & RECORDED_UNMAPS)
		say("refused mappings are not seen while mmapd polls");
	say_unread_runtimes(&endings->names);
	say_coverage(&endings->coverage, BASIS_PROCESSES);
	return status;
}

const struct command command_why = {
	.name = "why",
	.arguments = "[PID]",
	.summary = "Show how a process ended, or which ones crashed or were killed",
	.details =
		"For a crash it gives the address and the stack, for a kill the sender, and for an OOM\n"
		"kill the limit and what grew. It also lists the last mappings that were refused.\n"
		"Without a PID, it lists each process that a signal ended, or that was refused memory.\n",
	.examples = "  mmapctl why 4242\n"
		    "  mmapctl why --unit shop --since -1d\n",
	.takes = TAKES_ALL | TAKES_OPTIONAL_PID,
	.run = run,
};
