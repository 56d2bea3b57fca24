#include "track/adoption.h"

#include "track/attach-verify.h"
#include "track/certainty.h"
#include "track/cgroups.h"
#include "track/schedule.h"
#include "track/threads.h"

/* Those that had started by now; the rest will have their records. @tid is known to be alive. */
static int adopt_threads(struct tracked_process *process, uint32_t tid,
			 const struct proc_snapshot *snapshot)
{
	uint64_t now = boot_time(process->context, process->context->now);
	int r = thread_name(process, process->pid, snapshot->stat.comm, strlen(snapshot->stat.comm),
			    true);

	for (size_t i = 0; r == 0 && i < snapshot->tasks.n; i++) {
		const struct seen_task *thread = &snapshot->tasks.items[i];

		if (thread->result == 0 && thread->id != process->pid &&
		    (thread->id == tid || thread->stat.start <= now))
			r = thread_add(process, thread->id, thread->stat.comm);
	}
	return r;
}

static struct event found_event(const struct track_context *context, struct adoptee found,
				const struct tracked_process *sharer)
{
	const struct proc_snapshot *snapshot = found.snapshot;

	return (struct event){
		.time = context->now,
		.pid = found.pid,
		.tid = found.pid,
		.type = EVENT_FORK,
		.synthesized = true,
		.fork = {
			.parent_pid = snapshot ? snapshot->stat.ppid : found.parent_pid,
			.space_pid = sharer ? sharer->pid : 0,
			.kind = sharer ? FORK_SHARE : FORK_FOUND,
			.start = snapshot ? snapshot->stat.start
					  : found.start ?: boot_time(context, context->now),
		},
	};
}

int adopt(struct discovery *discovery, struct adoptee found, struct tracked_process **ret)
{
	struct track_context *context = discovery->context;
	const struct proc_snapshot *snapshot = found.snapshot;
	struct tracked_process *process;

	discovery_uninvite(discovery, found.pid);
	int r = thread_vacate(discovery->table, found.pid);
	if (r < 0)
		return r;

	const struct tracked_process *sharer =
		snapshot && snapshot->shares_memory
			? process_find(discovery->table, snapshot->sharer)
			: NULL;
	struct event event = found_event(context, found, sharer);
	r = emit(context, &event);
	if (r == 0)
		r = process_add(discovery->table, found.pid, sharer ? sharer->mm : NULL, &process);
	if (r != 0)
		return r;

	*ret = process;
	process->sharer = event.fork.space_pid;
	if (!snapshot || snapshot->what != READ_EVERYTHING)
		schedule_facts(process, context->now + (snapshot ? SECOND : 0),
			       READ_THREADS | READ_CGROUP | READ_INNER_PID);
	if (snapshot)
		r = adopt_threads(process, found.tid, snapshot);
	if (r == 0 && !idmap_get(&process->modelled->threads, found.tid))
		r = thread_add(process, found.tid, NULL);
	if (r == 0 && snapshot)
		r = cgroup_take_snapshot(process, snapshot);
	if (r < 0 || event.fork.kind == FORK_SHARE)
		return r;

	process->mm->is_unread = true;
	/* Its records have counted since it was asked about, and so does one of this moment. */
	uint64_t unseen_until = MIN(snapshot ? snapshot->since : NEVER, context->now - 1);
	return certainty_note(process, 0, ADDRESS_END, MAX(unseen_until, context->blind_until));
}

static bool belongs(const struct discovery *discovery, const struct record *record)
{
	if (record->pid == discovery->command_pid)
		return record->type == RECORD_EXEC;
	if (record->type == RECORD_NOTICE)
		return false;
	if (record->type == RECORD_CGROUP_MOVE)
		return record->task.facts.header.flags & RAW_RECORDED;

	const struct plan *plan = &discovery->attach->plan;
	/* The BPF programs report nobody else; nor do events for each task or for a cgroup. */
	bool is_target =
		record->type == RECORD_CHANGE || !discovery_follows_lineage(discovery) ||
		(plan->per_task && !(record->type == RECORD_SAMPLE && plan->samples_per_cpu)) ||
		discovery_has_invited(discovery, record->pid);
	/* An exit is followed by samples, and by more only if it was a false one. */
	if (thread_has_exited(discovery->table, record->pid))
		return (record->type == RECORD_MAP || record->type == RECORD_EXEC) &&
		       (is_target || !discovery->context->has_task_hooks);
	return is_target && record->type != RECORD_EXIT;
}

/* Its parent and start are worth a short wait. */
static int adopt_stranger(struct discovery *discovery, const struct record *record,
			  struct tracked_process **ret)
{
	struct track_context *context = discovery->context;
	struct adoptee found = { record->pid, record->tid ?: record->pid };

	int r = snapshot_request_start(discovery->requests, record->pid, READ_EVERYTHING,
				       REQUEST_DISCOVERS | REQUEST_URGENT);
	if (r < 0)
		return r;

	const struct snapshot_request *request =
		snapshot_request_find(discovery->requests, record->pid);
	if (!request->arrived_at && record_may_wait(context, record, WAIT_MAX))
		return -EAGAIN;
	if (request->arrived_at && request->snapshot.result == 0 &&
	    request->snapshot.stat.start <= boot_time(context, context->now))
		found.snapshot = &request->snapshot;

	/* The rest of a snapshot can wait for the mmap lock, or fail. This one file does neither.
	 */
	struct task_stat stat;
	if (!found.snapshot &&
	    call_service(context->services, read_stat, record->pid, &stat) == 0 &&
	    stat.start <= boot_time(context, context->now)) {
		found.parent_pid = stat.ppid;
		found.start = stat.start;
	}
	r = adopt(discovery, found, ret);
	if (r == 0 && attach_verify_may_lack(discovery, record->pid, (*ret)->modelled->start))
		r = attach_verify_late(discovery->attach, *ret, discovery->attach->plan.probes);
	return r;
}

int adopt_owner(struct discovery *discovery, const struct record *record,
		struct tracked_process **ret)
{
	struct tracked_process *process = process_find(discovery->table, record->pid);

	*ret = process;
	if (!process)
		return belongs(discovery, record) ? adopt_stranger(discovery, record, ret) : 0;
	if (idmap_get(&process->modelled->threads, record->tid) || record->type == RECORD_EXIT ||
	    record->type == RECORD_EXEC || record->type == RECORD_CGROUP_MOVE ||
	    record->type == RECORD_NOTICE || thread_has_exited(discovery->table, record->tid) ||
	    !record->tid)
		return 0;
	return thread_add(process, record->tid, NULL);
}
