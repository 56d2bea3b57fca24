/* Turns a model back into events, for a checkpoint. */
#include "base/array.h"
#include "base/macro.h"
#include "model/model.h"

struct description {
	struct event_sink sink;
	uint64_t now;
	struct idmap first_users; /* By a shared memory's serial, the process that described it. */
	int result;
};

static void say(struct description *description, struct event event)
{
	if (description->result == 0)
		description->result = event_send(description->sink, &event);
}

static struct event about(const struct process *process, enum event_type type, uint64_t time)
{
	return (struct event){
		.time = time, .pid = process->pid, .tid = process->pid, .type = type
	};
}

static void describe_memory(struct description *description, const struct process *process)
{
	const struct memory *memory = process->memory;

	SPACE_FOREACH(&memory->space, mapping) {
		struct event event = about(process, EVENT_MAP, mapping->born);

		event.tid = mapping->tid;
		event.synthesized = mapping->synthesized;
		event.map = (struct event_map){
			.start = mapping->start,
			.end = mapping->end,
			.offset = mapping->offset,
			.file = mapping->file,
			.stack = mapping->stack,
			.perms = mapping->perms,
			.call = mapping->call,
			.flags = (mapping->joined ? MAP_JOINS_BELOW : 0) |
				 (mapping->uncertain ? MAP_UNCERTAIN : 0),
		};
		say(description, event);
	}
	SPACE_FOREACH(&memory->jit, code) {
		struct event event = about(process, EVENT_JIT, code->born);

		event.jit = (struct event_jit){ code->start, code->end, jit_function_of(code)->name,
						.is_from_dump = code->uncertain };
		say(description, event);
	}
	SPACE_FOREACH(&memory->blocks, block) {
		struct event event = about(process, EVENT_ALLOCATION, block->born);

		event.tid = block->tid;
		event.allocation =
			(struct event_allocation){ block->start, block->end - block->start,
						   block_weight(block), block->stack };
		say(description, event);
	}
	for (enum language language = 0; language < LANGUAGE_COUNT; language++) {
		struct event event = about(process, EVENT_RUNTIME, description->now);

		event.runtime = memory->runtimes[language];
		if (event.runtime.version)
			say(description, event);
	}
	struct event snapshot = about(process, EVENT_SNAPSHOT, memory->checked_at);
	snapshot.snapshot_exact = !memory->uncertain;
	say(description, snapshot);
}

static void describe_threads(struct description *description, const struct process *process)
{
	struct event event = about(process, EVENT_COMM, description->now);
	const struct thread *thread;

	event.comm = process->comm;
	if (event.comm)
		say(description, event);
	IDMAP_FOREACH(&process->threads, thread) {
		if (thread->tid == process->pid)
			continue;
		event = about(process, EVENT_FORK, thread->since);
		event.tid = thread->tid;
		event.fork.kind = FORK_THREAD;
		say(description, event);

		event.type = EVENT_COMM;
		event.comm = thread->comm;
		if (event.comm)
			say(description, event);
	}
	if (!idmap_get(&process->threads, process->pid))
		say(description, about(process, EVENT_EXIT, description->now));
}

static void describe_usage(struct description *description, const struct process *process)
{
	struct event event = about(process, EVENT_USAGE, description->now);

	event.usage = process->usage;
	if (process->usage.resident_bytes || process->usage.peak_bytes)
		say(description, event);

	event = about(process, EVENT_LIMITS, description->now);
	event.limits = process->limits;
	if (process->limits.cgroup_bytes || process->limits.address_space_bytes)
		say(description, event);

	event = about(process, EVENT_HEAP, process->heap_at);
	event.heap = process->heap;
	if (process->heap.state != HEAP_UNFOLLOWED)
		say(description, event);
}

static void describe_process(struct description *description, struct process *process)
{
	const struct process *first = idmap_get(&description->first_users, process->memory->serial);
	struct event event = about(process, EVENT_FORK, process->since);

	event.synthesized = process->synthesized;
	event.fork = (struct event_fork){
		.parent_pid = process->ppid,
		.space_pid = first ? first->pid : 0,
		.kind = first ? FORK_SHARE : FORK_FOUND,
		.start = process->start,
	};
	say(description, event);
	describe_threads(description, process);

	event = about(process, EVENT_CGROUP, description->now);
	event.cgroup = (struct event_cgroup){ process->cgroup, process->inner_pid, process->pod };
	if (process->cgroup)
		say(description, event);

	describe_usage(description, process);

	if (first)
		return;
	describe_memory(description, process);
	if (process->memory->users > 1 &&
	    idmap_put(&description->first_users, process->memory->serial, process) < 0)
		description->result = -ENOMEM;
}

static int compare_pids(const void *a, const void *b)
{
	return COMPARE((*(struct process *const *)a)->pid, (*(struct process *const *)b)->pid);
}

int model_describe(const struct model *model, uint64_t now, struct event_sink sink)
{
	struct description description = { .sink = sink, .now = now };
	ARRAY(struct process *) sorted = { 0 };
	struct process *process;

	if (model->has_recording)
		say(&description, (struct event){ .time = now,
						  .type = EVENT_RECORDING,
						  .recording = &model->recording });
	if (model->clock.realtime)
		say(&description, (struct event){ .time = model->clock_time,
						  .type = EVENT_CLOCK,
						  .clock = model->clock });
	if (model->blind_until > now)
		say(&description,
		    (struct event){ .time = now,
				    .type = EVENT_GAP,
				    .gap = { .since = now, .until = model->blind_until } });

	/* Relatives have near pids and like mappings, so this order compresses best. */
	IDMAP_FOREACH(&model->processes, process)
		if (array_push(&sorted, process) < 0)
			description.result = -ENOMEM;
	array_sort(&sorted, compare_pids);
	for (size_t i = 0; i < sorted.n; i++)
		describe_process(&description, sorted.items[i]);
	free(sorted.items);
	idmap_done(&description.first_users);
	return description.result;
}
