#include "answers/net-growth.h"

#include "profile/collector.h"

/* What a process had just before its first change. */
struct starting_memory {
	uint64_t process_start;
	struct space space, blocks;
	struct memory_changes changes;
	bool has_execed;
};

static void empty(struct starting_memory *start)
{
	space_done(&start->space);
	space_done(&start->blocks);
}

static void forget(struct starting_memory *start)
{
	if (start)
		empty(start);
	free(start);
}

static void forget_all(struct net_growth *net)
{
	struct starting_memory *start;

	IDMAP_FOREACH(&net->starts, start)
		forget(start);
	idmap_done(&net->starts);
}

int net_growth_start(struct net_growth *net, struct replay *replay, change_sink tell, void *context)
{
	*net = (struct net_growth){ .tell = tell, .context = context };
	return growth_count_start(&net->counting, &net->levels, replay);
}

void net_growth_done(struct net_growth *net)
{
	forget_all(net);
	growth_count_done(&net->counting);
	growth_done(&net->levels);
}

/* Damage can have given the pid to another process without an event. */
static struct starting_memory *start_of(const struct net_growth *net, const struct process *process)
{
	struct starting_memory *start = idmap_get(&net->starts, process->pid);

	return start && start->process_start == process->start ? start : NULL;
}

/* Both sides tell pools alike, or a mapping that is newly taken for one would pass for growth. */
static int count_both(struct net_growth *net, const struct process *process,
		      const struct starting_memory *start)
{
	static const struct baseline nothing;
	struct memory memory = *process->memory;
	struct process before = *process;

	memory.space = start->space;
	memory.blocks = start->blocks;
	before.memory = &memory;
	net->counting.later = process->memory;
	int r = growth_count_process(&net->counting, &before, &nothing)
			?: growth_count_process(&net->counting, process, &nothing);
	if (r < 0)
		return r;

	struct growth_process *pair = &net->levels.processes.items[net->levels.processes.n - 2];
	pair[0].has_blocks = pair[1].has_blocks = pair[0].has_blocks || pair[1].has_blocks;
	return net->tell(net->context, process, start->changes);
}

static int take_end(struct net_growth *net, const struct process *process)
{
	const struct starting_memory *start = start_of(net, process);
	int r = 0;

	if (start) {
		uint64_t before = space_total_bytes(&start->space),
			 after = space_total_bytes(&process->memory->space);

		if (growth_keeps_ended(&net->levels, net->levels.processes.n / 2, process,
				       MAX(before, after) - MIN(before, after)))
			r = count_both(net, process, start);
	}
	forget(idmap_remove(&net->starts, process->pid));
	return r;
}

static int take_change(struct net_growth *net, const struct process *process,
		       const struct event *event)
{
	struct starting_memory *start = start_of(net, process);

	/* What a process has when it is found is not growth. */
	if (event->synthesized && event->type != EVENT_EXEC && process->synthesized &&
	    !process->memory->checked_at && !(start && start->has_execed)) {
		forget(idmap_remove(&net->starts, process->pid));
		return 0;
	}
	if (!start) {
		forget(idmap_remove(&net->starts, process->pid));
		start = malloc(sizeof(*start));
		if (!start || idmap_put(&net->starts, process->pid, start) < 0) {
			free(start);
			return -ENOMEM;
		}
		*start = (struct starting_memory){ process->start,
						   space_copy(&process->memory->space),
						   space_copy(&process->memory->blocks) };
	}
	if (event->type == EVENT_EXEC)
		empty(start);
	start->has_execed |= event->type == EVENT_EXEC;
	start->changes.until = MAX(start->changes.until, replay_now(net->counting.replay));
	start->changes.since = start->changes.since ?: start->changes.until;
	start->changes.n++;
	return 0;
}

int net_growth_take(struct net_growth *net, const struct event *event)
{
	const struct model *model = replay_model(net->counting.replay);
	const struct process *process = model_ending_process(model, event);

	if (collector_take(net->counting.collector, net->counting.replay, event, 0) < 0)
		return -ENOMEM;
	if (net->is_stopped)
		return 0;
	if (process)
		return take_end(net, process);

	switch (event->type) {
	case EVENT_MAP:
	case EVENT_UNMAP:
	case EVENT_MOVE:
	case EVENT_EXEC:
	case EVENT_HEAP:
	case EVENT_ALLOCATION:
	case EVENT_FREE:
		process = model_process(model, event->pid);
		return process ? take_change(net, process, event) : 0;
	default:
		return 0;
	}
}

int net_growth_stop(struct net_growth *net)
{
	const struct process *process;
	int r = 0;

	IDMAP_FOREACH(&replay_model(net->counting.replay)->processes, process)
		if (r == 0 && start_of(net, process))
			r = count_both(net, process, start_of(net, process));
	forget_all(net);
	net->is_stopped = true;
	return r;
}

static const char *subject_of(const struct growth_row *row)
{
	if (row->pool)
		return pool_name(row->pool);
	return row->file ? row->file->path->bytes : "[anon]";
}

int net_growth_finish(struct net_growth *net, struct symbolizer *symbolizer,
		      struct profile *profile)
{
	int r = net_growth_stop(net) ?: growth_count_finish(&net->counting, symbolizer);

	profile->type = PROFILE_BYTES;
	for (size_t i = 0; r == 0 && i < net->levels.rows.n; i++) {
		const struct growth_row *row = &net->levels.rows.items[i];
		const struct profile_owner owner = { subject_of(row), .tid = row->kind,
						     .tag = row->process / 2 };
		uint64_t sign = row->process % 2 ? 1 : UINT64_MAX;

		if (row->bytes > row->reserved_bytes)
			r = growth_add_stack(profile, owner, &net->levels, row,
					     sign * (uint64_t)row->count,
					     sign * (row->bytes - row->reserved_bytes));
	}
	return r;
}
