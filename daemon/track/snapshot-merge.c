#include "track/snapshot-merge.h"

#include "attach/pending-attach.h"
#include "track/adoption.h"
#include "track/attach-verify.h"
#include "track/certainty.h"
#include "track/cgroups.h"
#include "track/schedule.h"
#include "track/snapshot-maps.h"
#include "track/threads.h"
#include "track/usage.h"

#define RETRY_PAUSE SECOND

/* The snapshot has a live thread, and those are added first, so the process outlasts this. */
static int merge_threads(struct tracked_process *process, const struct proc_snapshot *snapshot)
{
	const struct idmap *threads = &process->modelled->threads;
	int r = 0;

	for (size_t i = 0; r == 0 && i < snapshot->tasks.n; i++) {
		const struct seen_task *seen = &snapshot->tasks.items[i];
		const char *comm = seen->stat.comm;

		if (seen->result < 0 || seen->stat.exiting ||
		    thread_has_exited(process->table, seen->id))
			continue;
		if (!idmap_get(threads, seen->id))
			r = thread_add(process, seen->id, comm);
		else if (process->renamed_at < snapshot->since)
			r = thread_name(process, seen->id, comm, strlen(comm), true);
	}
	for (size_t i = 0; r == 0 && i < snapshot->tasks.n && threads->n > 1; i++) {
		const struct thread *thread = idmap_get(threads, snapshot->tasks.items[i].id);

		if (thread && snapshot->tasks.items[i].result == -ESRCH &&
		    (thread->since < snapshot->since || process->modelled->synthesized))
			r = thread_end(process->table, thread->tid, EXIT_MISSED);
	}
	return r;
}

/* A child that shared its parent's address space has left that, by an exec that was missed. */
static int separate(struct tracked_process *process)
{
	struct event event = process_event(process, EVENT_EXEC, 0);
	_cleanup_(text_unrefp) struct text *comm = text_ref(process->modelled->comm);

	event.comm = comm;
	int r = certainty_lose_now(process, 0, ADDRESS_END);
	if (r == 0)
		r = emit(process->context, &event);
	if (r == 0)
		r = process_renew_mm(process);
	process->wanted |= READ_THREADS;
	return r < 0 ? r : certainty_lose_now(process, 0, ADDRESS_END);
}

static int merge_maps(struct attach *attach, struct tracked_process *process,
		      const struct proc_snapshot *snapshot)
{
	struct mm_state *mm = process->mm;
	int r = 0;

	mm->reader = 0;
	mm->is_unread &= snapshot->result == -EAGAIN || snapshot->maps_result == -EAGAIN;
	if (snapshot->result == 0 && snapshot->maps_result == 0 &&
	    snapshot->since > mm->since_exec) {
		if (process->sharer && process->sharer == snapshot->sharer &&
		    snapshot->has_own_memory && mm->users > 1 &&
		    process_find(process->table, process->sharer))
			return separate(process);
		r = snapshot_maps_apply(attach, process, snapshot);
	}
	mm_end_audit(mm);
	schedule_after_maps(process, snapshot, r > 0);
	return MIN(r, 0);
}

/* One that cannot be read is taken in all the same, and stays uncertain until it can. */
static int discover(struct discovery *discovery, const struct proc_snapshot *snapshot,
		    struct tracked_process **ret)
{
	uint32_t pid = snapshot->pid;

	discovery_uninvite(discovery, pid);
	if (snapshot->result == -ESRCH || thread_has_exited(discovery->table, pid))
		return 0;
	if (snapshot->result == -EAGAIN)
		return discovery_invite(discovery, pid);
	if (snapshot->result < 0)
		return adopt(discovery, (struct adoptee){ pid, pid }, ret);
	return adopt(discovery, (struct adoptee){ pid, snapshot->live_tid, snapshot }, ret);
}

/* Its exit would have had its turn by now. */
static bool is_gone(const struct tracked_process *process, const struct proc_snapshot *snapshot)
{
	return snapshot->result == -ESRCH ||
	       (snapshot->result == 0 && has_started_after(&snapshot->stat, process));
}

int snapshot_merge_process(struct discovery *discovery, const struct snapshot_request *request)
{
	const struct proc_snapshot *snapshot = &request->snapshot;
	struct tracked_process *process = process_find(discovery->table, snapshot->pid);
	int r = 0;

	/* The number had another holder, or none, when the reading began. */
	if (process && process->born_at >= snapshot->since)
		return 0;
	if (process && is_gone(process, snapshot)) {
		if (snapshot->result == 0)
			discovery_schedule_list(discovery, discovery->context->now);
		return threads_end_all(process, EXIT_MISSED);
	}
	if (!process && request->discovers)
		r = discover(discovery, snapshot, &process);
	if (r < 0 || !process)
		return r;

	unsigned missed = 0;
	if (snapshot->result < 0 || snapshot->since < process->mm->since_exec)
		missed = READ_THREADS | READ_INNER_PID;
	if (snapshot->result < 0 || snapshot->cgroup_result < 0)
		missed |= READ_CGROUP;
	if (snapshot->what & missed)
		schedule_facts(process, snapshot->until + RETRY_PAUSE, snapshot->what & missed);
	if (snapshot->what & READ_USAGE)
		schedule_after_facts(process, snapshot);

	if (snapshot->what & READ_THREADS & ~missed)
		r = merge_threads(process, snapshot);
	if (r == 0 && snapshot->result == 0)
		r = cgroup_take_snapshot(process, snapshot)
			    ?: usage_take_snapshot(process, snapshot);
	if (r == 0 && (snapshot->what & READ_MAPS) &&
	    (process->mm->reader == snapshot->pid || (request->discovers && !process->mm->reader)))
		r = merge_maps(discovery->attach, process, snapshot);
	return r;
}

/* A child whose fork was missed. If its parent lacked events then, so does it. */
static int invite_child(struct discovery *discovery, const struct seen_task *child)
{
	const struct tracked_process *parent = process_find(discovery->table, child->stat.ppid);
	struct attach *attach = discovery->attach;

	/* With BPF, the list has only descendants. */
	if (!discovery->context->has_task_hooks && !parent &&
	    !discovery_has_invited(discovery, child->stat.ppid))
		return 0;
	if (attach->plan.no_children || (parent && parent->unwatched) ||
	    child->id == discovery->command_pid)
		return 0;
	if (attach_verify_may_lack(discovery, child->id, child->stat.start) &&
	    pending_attach_begin(attach, child->id, attach->plan.probes, true) == -ENOMEM)
		return -ENOMEM;
	return discovery_invite(discovery, child->id);
}

/* One that is missing from a single list may be in the middle of its exit. */
static int detach_leavers(struct discovery *discovery, const struct proc_snapshot *list)
{
	pid_list leavers = { 0 };
	struct tracked_process *process;
	int r = 0;

	IDMAP_FOREACH(&discovery->table->by_pid, process)
		if (r == 0 && process->listed_at < discovery->listed_at &&
		    process->modelled->since < list->since)
			r = array_push(&leavers, process->pid);
	for (size_t i = 0; r == 0 && i < leavers.n; i++) {
		process = process_find(discovery->table, leavers.items[i]);

		struct event event = process_event(process, EVENT_GAP, process->pid);
		event.gap = (struct event_gap){ process->listed_at, event.time,
						.cause = GAP_LOST_SIGHT };
		r = emit(discovery->context, &event) ?: threads_end_all(process, EXIT_DETACHED);
	}
	free(leavers.items);
	discovery->listed_at = list->since;
	return r;
}

int snapshot_merge_list(struct discovery *discovery, const struct proc_snapshot *list)
{
	int r = 0;

	if (list->result < 0) {
		discovery_schedule_list(discovery, discovery->context->now + RETRY_PAUSE);
		return list->result == -ENOMEM ? -ENOMEM : 0;
	}
	for (size_t i = 0; r == 0 && i < list->tasks.n; i++) {
		const struct seen_task *seen = &list->tasks.items[i];
		struct tracked_process *process = process_find(discovery->table, seen->id);

		if (process)
			process->listed_at = list->since;
		else if (!discovery_has_invited(discovery, seen->id) &&
			 !thread_has_exited(discovery->table, seen->id))
			r = list->what & READ_LIST_YOUNG ? invite_child(discovery, seen)
							 : discovery_invite(discovery, seen->id);
	}
	return r == 0 && list->cgroup_fd >= 0 ? detach_leavers(discovery, list) : r;
}
