#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "cli/options.h"
#include "fleet/crashes.h"
#include "fleet/string-array.h"
#include "output/output.h"

#define TABLE_ROWS 40
#define TABLE_DEPTH 8

struct crash_comparison {
	struct crashes now, before;
	bool has_baseline, certain;
};

static void comparison_done(struct crash_comparison *comparison)
{
	crashes_done(&comparison->now);
	crashes_done(&comparison->before);
}

static int read_scope(struct fleet_query *query, const struct query_scope *scope,
		      struct crashes *crashes, bool *certain, struct mmapd_error *err)
{
	struct host_coverage coverage;

	int r = say_host_coverage(query, scope, false, &coverage, err)
			?: crashes_fetch(query, scope, crashes, err);
	if (r < 0)
		return r;
	if (crashes->n_unknown)
		say("the %s is uncertain: how %" PRIu64
		    " more ended is unknown; that takes BPF, and no gap",
		    scope->name, crashes->n_unknown);
	*certain &= !say_outdated_hosts(scope, &coverage, "crashes") && !coverage.gaps &&
		    !crashes->n_unknown;
	return 0;
}

static int compare_signatures(const void *a, const void *b)
{
	return COMPARE(((const struct crash_group *)a)->signature,
		       ((const struct crash_group *)b)->signature);
}

/* Returns how many of the baseline's groups the window has too. */
static size_t match_baseline(struct crash_comparison *comparison)
{
	struct crashes *before = &comparison->before;
	size_t n = 0;

	array_sort(&before->groups, compare_signatures);
	for (size_t i = 0; before->groups.n && i < comparison->now.groups.n; i++) {
		struct crash_group *group = &comparison->now.groups.items[i];
		const struct crash_group *found =
			bsearch(group, before->groups.items, before->groups.n, sizeof(*group),
				compare_signatures);

		group->baseline_count = found ? found->count : 0;
		n += found != NULL;
	}
	return n;
}

/* Every deploy and every closed pipe ends processes with a signal. */
static bool is_routine(const struct crash_group *group)
{
	return slice_is(group->signal, "SIGTERM") || slice_is(group->signal, "SIGINT") ||
	       slice_is(group->signal, "SIGHUP") || slice_is(group->signal, "SIGPIPE");
}

static int compare_urgency(const void *first, const void *second)
{
	const struct crash_group *a = first, *b = second;

	int order = is_routine(a) - is_routine(b) ?: !b->baseline_count - !a->baseline_count;

	order = order ?: COMPARE(b->count, a->count) ?: COMPARE(b->last_seen, a->last_seen);
	return order ?: compare_signatures(a, b);
}

static void output_counts(struct output *out, const struct crash_group *group, bool has_baseline)
{
	char signature[24];

	snprintf(signature, sizeof(signature), "%016" PRIx64, group->signature);
	output_string(out, "signature", NULL, signature);
	output_count(out, "count", "COUNT", group->count);
	if (has_baseline) {
		output_count(out, "baseline_count", NULL, group->baseline_count);
		output_bool(out, "new", NULL, !group->baseline_count);
		if (group->baseline_count)
			output_cell(out, "BEFORE", "%" PRIu64, group->baseline_count);
		else
			output_cell(out, "BEFORE", "new");
	}
	output_count(out, "hosts", "HOSTS", group->hosts);
	output_count(out, "builds", "BUILDS", group->builds);
	output_time(out, "first_seen", "FIRST SEEN", group->first_seen);
	output_time(out, "last_seen", "LAST SEEN", group->last_seen);
	output_string_array(out, "host_names", NULL, group->host_names);
	output_string_array(out, "build_ids", NULL, group->build_ids);
	output_string_array(out, "comms", "COMM", group->comms);
}

static void output_owner(struct output *out, const struct crash_group *group, bool has_pods)
{
	output_slice(out, "host", NULL, group->host);
	output_string_array(out, "labels", NULL, group->labels);
	output_count(out, "pid", NULL, group->pid);
	output_slice(out, "process", NULL, group->process);
	output_slice(out, "comm", NULL, group->comm);
	output_slice(out, "cgroup", NULL, group->cgroup);
	output_slice(out, "unit", NULL, group->unit);
	output_slice(out, "namespace", NULL, group->namespace_name);
	output_slice(out, "pod", NULL, group->pod);
	output_slice(out, "container_name", NULL, group->container_name);
	output_slice(out, "workload", has_pods ? "WORKLOAD" : NULL, group->workload);
}

static void output_cause(struct output *out, const struct crash_group *group)
{
	output_slice(out, "cause", "CAUSE", group->cause);
	output_null(out, "exit_code", NULL);
	output_slice(out, "signal", "SIGNAL", group->signal);
	output_slice(out, "reason", "REASON", group->reason);
	output_slice(out, "fault_signal", NULL, group->fault_signal);
	output_slice(out, "address", NULL, group->address);
	if (group->sender_pid)
		output_count(out, "sender_pid", NULL, group->sender_pid);
	else
		output_null(out, "sender_pid", NULL);
	output_slice(out, "sender_comm", NULL, group->sender_comm);
	output_optional_size(out, "peak_resident_bytes", NULL, group->peak_bytes);
	output_optional_size(out, "memory_limit_bytes", NULL, group->limit_bytes);
	output_optional_size(out, "refused_bytes", NULL, group->refused_bytes);
	output_slice(out, "refused_by", NULL, group->refused_by);
}

static void output_crash_stack(struct output *out, const struct crash_group *group)
{
	_cleanup_(string_array_done) struct string_array stack = string_array_read(group->stack);
	size_t first = out->json ? 0 : MIN(group->shown_from, stack.n);

	out->cut_title = "STACK";
	out->error = stack.items ? out->error : -ENOMEM;
	if (stack.items)
		output_strings(out, "stack", "STACK", (const char *const *)stack.items + first,
			       out->json ? stack.n : MIN(stack.n - first, TABLE_DEPTH), " < ");
	output_string_array(out, "stack_lines", NULL, group->stack_lines);
}

static int print_groups(const struct invocation *invocation,
			const struct crash_comparison *comparison, uint64_t limit)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	const struct crash_group *groups = comparison->now.groups.items;
	size_t shown = MIN(limit, comparison->now.groups.n);
	bool has_pods = false;

	for (size_t i = 0; i < shown; i++)
		has_pods |= groups[i].workload.size > 0;
	for (size_t i = 0; i < shown; i++) {
		output_counts(&out, &groups[i], comparison->has_baseline);
		output_owner(&out, &groups[i], has_pods);
		output_cause(&out, &groups[i]);
		output_crash_stack(&out, &groups[i]);
		output_end_row(&out, comparison->certain && groups[i].certain);
	}
	return output_finish(&out);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(fleet_query_done) struct fleet_query query = { 0 };
	_cleanup_(comparison_done) struct crash_comparison comparison = { .certain = true };
	struct query_scope baseline = { 0 };
	struct mmapd_error err;
	uint64_t limit;

	int status = option_limit(invocation, TABLE_ROWS, &limit);
	if (!status)
		status = fleet_query_open(&query, invocation)
				 ?: fleet_query_baseline(&query, invocation, &baseline);
	if (status)
		return status;

	comparison.has_baseline = baseline.name;
	if (read_scope(&query, &query.scope, &comparison.now, &comparison.certain, &err) < 0 ||
	    (baseline.name &&
	     read_scope(&query, &baseline, &comparison.before, &comparison.certain, &err) < 0))
		return fail(&err);

	size_t gone = saturating_sub(comparison.before.groups.n, match_baseline(&comparison));
	array_sort(&comparison.now.groups, compare_urgency);
	status = print_groups(invocation, &comparison, limit);
	if (comparison.now.groups.n == 0)
		say("no process in the window is known to have crashed or been killed");
	if (gone)
		say("%zu group%s of the baseline did not recur", gone, plural(gone));
	say_if_limited(comparison.now.groups.n, limit, "more groups");
	return status;
}

const struct command command_fleet_why = {
	.name = "fleet why",
	.summary = "Show the fleet's crashes and OOM kills, grouped by cause and stack",
	.details =
		"A group holds across hosts and builds. With a baseline, the new ones come first.\n",
	.examples =
		"  mmapctl fleet why --clickhouse http://db:8123 --since -1d\n"
		"  mmapctl fleet why --clickhouse http://db:8123 --label release=1.4 --baseline-label release=1.3\n",
	.options =
		(const struct command_option[]){
			FLEET_QUERY_OPTIONS,
			{ "baseline", 0, "SINCE..UNTIL", "Show what is new against this window" },
			BASELINE_LABEL_OPTION,
			LIMIT_OPTION(TABLE_ROWS),
			{ 0 },
		},
	.takes = TAKES_ALL,
	.run = run,
};
