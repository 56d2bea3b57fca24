#include "track/unsampled.h"

#include "attach/sources.h"
#include "track/schedule.h"

#define READING_PAUSE SECOND

int unsampled_stack(struct pool *pool, bool is_of_children, struct stack **ret)
{
	_cleanup_(function_unrefp) struct runtime_function *leaf =
		pool_label(pool, UNSAMPLED_LABEL);
	_cleanup_(function_unrefp) struct runtime_function *root =
		pool_label(pool, EXITED_CHILDREN_LABEL);
	const struct frame frames[] = { { .kind = FRAME_SYMBOLIC, .function = leaf },
					{ .kind = FRAME_SYMBOLIC, .function = root } };

	*ret = leaf && root ? pool_stack(pool, frames, is_of_children ? 2 : 1, false) : NULL;
	return *ret ? 0 : -ENOMEM;
}

/* In samples of the usual weight, so that their count can be compared with that of the others. */
static int log_time(struct unsampled *unsampled, struct tracked_process *process, uint64_t time,
		    bool is_of_children)
{
	uint32_t frequency = process->context->model->recording.frequency;
	_cleanup_(stack_unrefp) struct stack *stack = NULL;
	struct event event = process_event(process, EVENT_SAMPLE, 0);

	if (!frequency || time < SECOND / frequency)
		return 0;
	int r = unsampled_stack(process->context->pool, is_of_children, &stack);
	event.sample = (struct event_sample){ stack, SECOND / frequency };
	for (; r == 0 && time >= event.sample.weight; time -= event.sample.weight) {
		unsampled->logged += event.sample.weight;
		process->cpu_time += is_of_children ? 0 : event.sample.weight;
		r = emit(process->context, &event);
	}
	return r;
}

static uint64_t still_missing(const struct unsampled *unsampled, size_t reading)
{
	return saturating_sub(unsampled->missing[reading], unsampled->logged);
}

static void read_counters(struct unsampled *unsampled)
{
	unsampled->counted = attach_task_cpu_time(unsampled->attach);
	unsampled->read_at = real_time(unsampled->table->context);
	unsampled->awaits_turn = unsampled->counted > 0;
}

/* Every sample up to the reading has had its turn. */
static void take_reading(struct unsampled *unsampled)
{
	uint64_t *missing = unsampled->missing;

	memmove(missing + 1, missing, (UNSAMPLED_READINGS - 1) * sizeof(*missing));
	missing[0] =
		saturating_sub(unsampled->counted, unsampled->table->context->sampled_cpu_time +
							   unsampled->attach->doubled_cpu_time);
	unsampled->awaits_turn = false;
}

void unsampled_read_now(struct unsampled *unsampled)
{
	read_counters(unsampled);
	take_reading(unsampled);
}

int unsampled_tend(struct unsampled *unsampled)
{
	struct process_table *table = unsampled->table;
	struct tracked_process *process;

	if (!unsampled->awaits_turn &&
	    real_time(table->context) >= unsampled->read_at + READING_PAUSE)
		read_counters(unsampled);
	if (!unsampled->awaits_turn || table->context->now < unsampled->read_at)
		return 0;

	take_reading(unsampled);
	/* One that runs only in the kernel gives no sign of it. */
	if (unsampled->missing[0] > unsampled->missing[1] + 10 * MSEC)
		IDMAP_FOREACH(&table->by_pid, process)
			schedule_activity(process, false);

	process = process_find(table, unsampled->heir);
	if (!process)
		return 0;
	if (table->context->now > unsampled->exited_at + (UNSAMPLED_READINGS + 1) * READING_PAUSE)
		unsampled->heir = 0;
	return log_time(unsampled, process, still_missing(unsampled, UNSAMPLED_READINGS - 1), true);
}

int unsampled_take_count(struct unsampled *unsampled, struct tracked_process *process,
			 uint64_t cpu_time)
{
	if (!process->knows_cpu_time)
		process->earlier_cpu_time = saturating_sub(cpu_time, process->cpu_time);
	process->knows_cpu_time = true;

	uint64_t unseen = saturating_sub(cpu_time, process->earlier_cpu_time + process->cpu_time);
	return log_time(unsampled, process, MIN(unseen, still_missing(unsampled, 0)), false);
}

int unsampled_take_exit(struct unsampled *unsampled, struct tracked_process *process)
{
	if (unsampled->table->by_pid.n == 1)
		return unsampled_settle(unsampled);
	unsampled->heir = process->modelled->ppid;
	unsampled->exited_at = process->context->now;
	return 0;
}

/* There is no time left to read their stat files, so each is taken to have kept its pace. */
static int share_among_living(struct unsampled *unsampled, uint64_t their_time)
{
	struct tracked_process *process;
	int r = 0;

	IDMAP_FOREACH(&unsampled->table->by_pid, process) {
		if (r < 0 || !process->cpu_time)
			continue;
		double share = (double)process->cpu_time / (double)their_time;

		their_time -= process->cpu_time;
		r = log_time(unsampled, process,
			     (uint64_t)(share * (double)still_missing(unsampled, 0)), false);
	}
	return r;
}

int unsampled_settle(struct unsampled *unsampled)
{
	struct tracked_process *heir = process_find(unsampled->table, unsampled->heir),
			       *oldest = NULL, *process;
	uint64_t living_time = 0;

	unsampled_read_now(unsampled);
	IDMAP_FOREACH(&unsampled->table->by_pid, process) {
		living_time += process->cpu_time;
		if (!oldest || process->modelled->start < oldest->modelled->start)
			oldest = process;
	}
	if (!unsampled->heir && living_time)
		return share_among_living(unsampled, living_time);
	return oldest ? log_time(unsampled, heir ?: oldest, still_missing(unsampled, 0),
				 unsampled->heir)
		      : 0;
}
