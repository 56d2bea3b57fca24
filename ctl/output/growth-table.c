#include "output/growth-table.h"

#include <inttypes.h>

#include "cli/message.h"
#include "output/stacks.h"

static void output_what(struct output *out, const struct growth_row *row)
{
	const struct text *path = path_of(row->file);
	const char *parts[3] = { path ? path->bytes : "[anon]" };
	size_t n = 1;

	if (out->json) {
		output_path(out, NULL, path);
		output_string(out, "pool", NULL, row->pool ? pool_name(row->pool) : NULL);
		output_size(out, "reserved_bytes", NULL, row->reserved_bytes);
		output_bool(out, "mixed", NULL, row->mixed);
		output_bool(out, "split", NULL, row->split);
		output_bool(out, "scaled", NULL, row->scaled);
		return;
	}
	if (row->kind != GROWTH_MAPPING)
		parts[0] = row->pool ? pool_name(row->pool) : "-";
	else if (row->mixed)
		parts[n++] = "and others";
	if (row->split)
		parts[n++] = "(older, split)";
	else if (row->reserved_bytes > row->bytes / 2)
		parts[n++] = "(reserved)";
	output_strings(out, NULL, "PATH", parts, n, " ");
}

void output_growth(struct output *out, const struct growth *growth, uint64_t limit,
		   bool names_processes, const struct coverage *coverage)
{
	for (size_t i = 0; i < MIN(limit, growth->rows.n); i++) {
		const struct growth_row *row = &growth->rows.items[i];
		const struct growth_process *process = &growth->processes.items[row->process];
		bool is_of_heap = row->kind == GROWTH_ALLOCATIONS || row->scaled;

		output_size(out, "bytes", "BYTES", row->bytes);
		output_count(out, "count", "COUNT", (uint64_t)row->count);
		output_count(out, "lines", "LINES", (uint64_t)row->lines);
		output_count(out, "pid", names_processes ? "PID" : NULL, process->pid);
		output_string(out, "process", NULL, process->id.text);
		output_text(out, "comm", names_processes ? "COMM" : NULL, process->comm);
		output_string(out, "kind", "KIND", growth_kind_name(row->kind));
		output_what(out, row);
		output_stack(out, growth->names.stacks.n > 0 ? "STACK" : NULL, &growth->names,
			     row->stack);
		output_end_row(out, coverage_is_certain(coverage,
							is_of_heap ? BASIS_BOTH : BASIS_MAPPINGS) &&
					    (process->heap <= HEAP_FOLLOWED &&
					     (!is_of_heap || growth_heap_is_whole(process))));
	}
}

static void say_about_heap(const struct growth_process *process)
{
	if (process->heap == HEAP_TOO_COSTLY)
		say("mmapd stopped following the heap of process %" PRIu32
		    " at %s, since that slowed it too much, so its allocations are as of then; to insist, give mmapd --heap-cost=none",
		    process->pid, format_local_time(process->heap_stopped_at, 0).text);
	else if (process->heap == HEAP_STOPPED)
		say("mmapd stopped following the heap of process %" PRIu32
		    " at %s, so its allocations are as of then",
		    process->pid, format_local_time(process->heap_stopped_at, 0).text);
	else
		say("process %" PRIu32
		    " grew by %s before the probes on its heap were in place, and those allocations are missing",
		    process->pid, format_size(process->missed_bytes).text);
}

void say_about_growth(const struct growth *growth, uint64_t limit)
{
	_cleanup_(idmap_done) struct idmap told = { 0 };
	uint32_t told_pools = 0;

	say_unread_runtimes(&growth->names);
	if (growth->n_left_out)
		say("%" PRIu64 " processes that ended and had grown by less than %s are left out",
		    growth->n_left_out, format_size(growth->threshold).text);
	for (size_t i = 0; i < MIN(limit, growth->rows.n); i++) {
		const struct growth_row *row = &growth->rows.items[i];
		const struct growth_process *process = &growth->processes.items[row->process];
		bool is_seen_into = process->heap && row->pool <= POOL_LAST_MALLOC;

		if (row->pool && !is_seen_into && !(told_pools & 1U << row->pool))
			say("many callers share the %s pool, so none is blamed for its growth; to see inside, %s",
			    pool_name(row->pool), pool_advice(row->pool));
		told_pools |= is_seen_into ? 0 : 1U << row->pool;
		if (!growth_heap_is_whole(process) && !idmap_get(&told, row->process) &&
		    idmap_put_number(&told, row->process, 1) == 0)
			say_about_heap(process);
	}
}
