#include "track/lineage.h"

#include "attach/pending-attach.h"
#include "track/adoption.h"
#include "track/attach-verify.h"
#include "track/certainty.h"
#include "track/cgroups.h"
#include "track/fork-copy.h"
#include "track/schedule.h"
#include "track/threads.h"

/* Most processes are gone by then, and need no snapshot. */
#define INFANCY (400 * MSEC)

static int add_thread(struct discovery *discovery, struct tracked_process *process,
		      const struct record *record)
{
	struct event event = process_event(process, EVENT_FORK, record->fork.tid);
	int r = 0;

	event.fork = (struct event_fork){ record->pid, record->tid, .kind = FORK_THREAD };
	stack_unref(call_state_take_stack(&process->calls, record->tid));
	/* A snapshot can find a thread just before its record's turn. */
	if (!idmap_get(&process->modelled->threads, record->fork.tid)) {
		r = thread_vacate(process->table, record->fork.tid);
		if (r == 0)
			r = emit(process->context, &event);
	}
	return r < 0 ? r
		     : attach_verify_birth(discovery->attach, process, record->fork.tid,
					   record->pid, record->tid);
}

/* The process that a snapshot has found just before its birth's turn, or NULL. */
static struct tracked_process *found_early(struct process_table *table, uint32_t pid,
					   uint64_t earliest_start)
{
	struct tracked_process *process = process_find(table, pid);

	return process && process->modelled->synthesized &&
			       process->modelled->start >= earliest_start
		       ? process
		       : NULL;
}

/* The child's number is free. */
static int add_child(struct tracked_process *parent, const struct raw_task *birth,
		     struct tracked_process **ret)
{
	struct track_context *context = parent->context;
	bool shares = birth->header.flags & RAW_SHARES_MEMORY;
	_cleanup_(call_state_done) struct call_state call =
		call_state_take(&parent->calls, birth->parent_tid);
	struct event event = {
		.time = context->now,
		.pid = birth->pid,
		.tid = birth->pid,
		.type = EVENT_FORK,
		.fork = { parent->pid, birth->parent_tid, parent->pid,
			  shares ? FORK_SHARE : FORK_COPY, birth->start },
	};
	struct tracked_process *child;

	int r = emit(context, &event);
	if (r == 0)
		r = process_add(parent->table, birth->pid, shares ? parent->mm : NULL, &child);
	if (r != 0)
		return r;

	*ret = child;
	parent->has_children = true;
	child->born_at = context->now;
	child->sharer = shares ? parent->pid : 0;
	child->unwatched = parent->unwatched;
	child->is_in_other_root = parent->is_in_other_root;
	child->knows_cpu_time = true;
	schedule_facts(child, context->now + INFANCY, context->has_task_hooks ? 0 : READ_INNER_PID);
	if (context->now <= context->blind_until)
		child->wanted |= READ_THREADS | READ_CGROUP;
	if (shares)
		return 0;
	r = fork_copy_inherit(child, parent, &call.copy, birth->total_pages);
	if (!process_is_exact(child))
		schedule_maps(child, context->now + INFANCY);
	return r;
}

/* @start_error is by how much @birth may overstate the child's start. */
static int take_child(struct discovery *discovery, const struct raw_task *birth,
		      uint64_t start_error, struct tracked_process **ret)
{
	struct process_table *table = discovery->table;
	uint64_t tick = discovery->context->layout.tick;
	int r = 0;

	*ret = found_early(table, birth->pid,
			   saturating_sub(birth->start, start_error) / tick * tick);
	if (!*ret) {
		discovery_uninvite(discovery, birth->pid);
		r = thread_vacate(table, birth->pid);
	}

	struct tracked_process *parent = process_find(table, birth->parent_pid);
	if (r == 0 && !*ret && parent) {
		r = add_child(parent, birth, ret);
	} else if (r == 0 && !*ret) {
		r = adopt(discovery,
			  (struct adoptee){ birth->pid, birth->pid, NULL, birth->parent_pid,
					    birth->start },
			  ret);
		if (r < 0)
			return r;
		(*ret)->born_at = discovery->context->now;
		if (attach_verify_may_lack(discovery, birth->pid, birth->start))
			return attach_verify_late(discovery->attach, *ret,
						  discovery->attach->plan.probes);
	}
	return r < 0 ? r
		     : attach_verify_birth(discovery->attach, *ret, birth->pid, birth->parent_pid,
					   birth->parent_tid);
}

int lineage_take_fork(struct discovery *discovery, struct tracked_process *parent,
		      const struct record *record)
{
	const struct record_fork *fork = &record->fork;
	struct tracked_process *child;

	if (!fork->tid || fork->tid == record->pid)
		return 0;
	if (fork->pid != record->pid && discovery->context->has_task_hooks)
		return 0;
	if (!parent)
		return thread_vacate(discovery->table, fork->tid);
	if (fork->pid == record->pid)
		return add_thread(discovery, parent, record);
	if (discovery->attach->plan.no_children)
		return thread_vacate(discovery->table, fork->tid);

	/* The record is written at the end of the fork. */
	const struct raw_task birth = {
		.start = boot_time(parent->context, record->time),
		.pid = fork->pid,
		.parent_pid = record->pid,
		.parent_tid = record->tid,
	};
	return take_child(discovery, &birth, SECOND, &child);
}

/* A snapshot that was asked for in its name must not bring it in. */
static int shut_out(struct process_table *table, uint32_t pid, enum exit_kind kind)
{
	struct tracked_process *process = process_find(table, pid);
	int r = process ? threads_end_all(process, kind) : 0;

	return r < 0 ? r : thread_remember_exit(table, pid);
}

int lineage_take_birth(struct discovery *discovery, const struct record *record)
{
	const struct raw_task *birth = &record->task.facts;
	const struct tracked_process *holder = process_find(discovery->table, birth->pid);
	struct tracked_process *child;

	/* A birth that comes late may be that of an earlier holder of the number. */
	if (holder && holder->modelled->start > boot_time(discovery->context, birth->time) + MSEC)
		return 0;
	if (!(birth->header.flags & RAW_RECORDED)) {
		discovery_uninvite(discovery, birth->pid);
		return shut_out(discovery->table, birth->pid, EXIT_MISSED);
	}
	int r = take_child(discovery, birth, 0, &child);
	return r < 0 ? r : cgroup_take_record(child, &record->task);
}

int lineage_take_move(struct tracked_process *process, const struct record *record)
{
	if (!(record->task.facts.header.flags & RAW_RECORDED))
		return shut_out(process->table, process->pid, EXIT_DETACHED);
	process->limits_read_at = 0;
	schedule_activity(process, false);
	return cgroup_take_record(process, &record->task);
}

/*
 * An exec that gains privilege, or whose program is unreadable, takes the task's events away, and
 * that is reported as its exit.
 */
static int take_false_exit(struct discovery *discovery, struct tracked_process *process)
{
	struct track_context *context = process->context;
	struct attach *attach = discovery->attach;

	process->mm->exec_phase = EXEC_LOADING;
	schedule_facts(process, context->now, READ_THREADS);
	if (!attach->plan.per_task)
		return 0;

	int r = pending_attach_begin(attach, process->pid, attach->plan.probes, false);
	if (r == -ENOMEM)
		return r;
	if (r < 0)
		pending_attach_end(attach, process->pid);
	process->mm->exec_phase = EXEC_OVER;
	process->unwatched = process->mm->untraced = r < 0;
	discovery_schedule_list(discovery, context->now);

	struct event_gap gap = { context->now, real_time(context), .cause = GAP_LOST_SIGHT };
	return certainty_lose(process, 0, ADDRESS_END, gap);
}

int lineage_take_exit(struct discovery *discovery, struct tracked_process *process,
		      const struct record *record)
{
	/* A task that has an event twice reports it twice. */
	if (discovery->attach->plan.per_task && record->time - process->false_exit_at < MSEC)
		return 0;
	if (process->mm->exec_phase == EXEC_BEGUN && record->time > process->context->blind_until) {
		process->false_exit_at = record->time;
		return take_false_exit(discovery, process);
	}
	pending_attach_take_exit(discovery->attach, record->pid, record->tid);
	if (!idmap_get(&process->modelled->threads, record->tid))
		return thread_remember_exit(process->table, record->tid);
	return thread_end(process->table, record->tid, EXIT_SEEN);
}
