/* Brings the model's processes and threads into line with what a look has found. */
#include "attach/race.h"
#include "track/state.h"

#define LIST_RETRY_PAUSE SECOND

int reconcile_facts(struct tracker *tracker, struct watch *watch, const struct look *look)
{
	const struct process *process = watch->process;
	struct cursor path = cgroup_file_path(look->cgroup.data, look->cgroup.size);
	if (!cursor_left(&path))
		return 0;

	struct event event = watch_event(tracker, watch, EVENT_CGROUP, 0);
	_cleanup_(text_unrefp) struct text *cgroup = pool_text(
		tracker->setup.pool, (const char *)path.at, MIN(cursor_left(&path), TEXT_SIZE_MAX));
	if (!cgroup)
		return -ENOMEM;

	event.cgroup.path = cgroup;
	event.cgroup.inner_pid = look->what & LOOK_INNER_PID ? look->inner_pid : process->inner_pid;
	if (cgroup == process->cgroup && event.cgroup.inner_pid == process->inner_pid)
		return 0;
	return emit(tracker, &event);
}

static int reconcile_usage(struct tracker *tracker, struct watch *watch, const struct look *look)
{
	struct event event = watch_event(tracker, watch, EVENT_USAGE, 0);

	event.resident_bytes = look->stat.resident_bytes;
	if (event.resident_bytes == watch->process->resident_bytes ||
	    look->since < watch->ledger->since_exec)
		return 0;
	return emit(tracker, &event);
}

/* The look has a live thread, and those are added first, so the process outlasts this. */
static int reconcile_threads(struct tracker *tracker, struct watch *watch, const struct look *look)
{
	const struct idmap *threads = &watch->process->threads;
	int r = 0;

	for (size_t i = 0; r == 0 && i < look->tasks.n; i++) {
		const struct seen_task *seen = &look->tasks.items[i];
		const char *comm = seen->stat.comm;

		if (seen->result < 0 || seen->stat.exiting || tasks_has_exited(tracker, seen->id))
			continue;
		if (!idmap_get(threads, seen->id))
			r = tasks_add_thread(tracker, watch, seen->id, comm);
		else if (watch->renamed_at < look->since)
			r = tasks_name(tracker, watch, seen->id, comm, strlen(comm), true);
	}
	for (size_t i = 0; r == 0 && i < look->tasks.n && threads->n > 1; i++) {
		const struct thread *thread = idmap_get(threads, look->tasks.items[i].id);

		if (thread && look->tasks.items[i].result == -ESRCH &&
		    (thread->since < look->since || watch->process->synthesized))
			r = tasks_end_thread(tracker, thread->tid, EXIT_MISSED);
	}
	return r;
}

/* A child that shared its parent's address space has left that, by an exec that was missed. */
static int separate(struct tracker *tracker, struct watch *watch)
{
	struct event event = watch_event(tracker, watch, EVENT_EXEC, 0);
	_cleanup_(text_unrefp) struct text *comm = text_ref(watch->process->comm);

	event.comm = comm;
	int r = doubt_untraced(tracker, watch, 0, ADDRESS_END);
	if (r == 0)
		r = emit(tracker, &event);
	if (r == 0)
		r = watch_renew_ledger(tracker, watch);
	watch->wanted |= LOOK_THREADS;
	return r < 0 ? r : doubt_untraced(tracker, watch, 0, ADDRESS_END);
}

static int reconcile_maps(struct tracker *tracker, struct watch *watch, const struct look *look)
{
	struct ledger *ledger = watch->ledger;
	int r = 0;

	ledger->reader = 0;
	if (look->result == 0 && look->maps_result == 0 && look->since > ledger->since_exec) {
		if (watch->sharer && watch->sharer == look->sharer && look->has_own_memory &&
		    ledger->users > 1 && watch_find(tracker, watch->sharer))
			return separate(tracker, watch);
		r = compare_maps(tracker, watch, look);
	}
	doubt_end_audit(ledger);
	schedule_after_maps(tracker, watch, look, r > 0);
	return MIN(r, 0);
}

/* One that cannot be read is taken in all the same, and stays uncertain until it can. */
static int discover(struct tracker *tracker, const struct look *look, struct watch **ret)
{
	if (look->result == -EAGAIN)
		return tasks_invite(tracker, look->pid);
	idmap_remove(&tracker->invited, look->pid);
	if (look->result == -ESRCH || tasks_has_exited(tracker, look->pid))
		return 0;
	if (look->result < 0)
		return tasks_adopt(tracker, look->pid, look->pid, NULL, ret);
	return tasks_adopt(tracker, look->pid, look->live_tid, look, ret);
}

int reconcile_process(struct tracker *tracker, const struct inquiry *inquiry)
{
	const struct look *look = &inquiry->look;
	struct watch *watch = watch_find(tracker, look->pid);
	int r = 0;

	/* Its exit would have had its turn by now. */
	if (watch && (watch->process->since < look->since || watch->process->synthesized) &&
	    (look->result == -ESRCH ||
	     (look->result == 0 && has_started_after(&look->stat, watch->process)))) {
		r = tasks_end_process(tracker, watch, EXIT_MISSED);
		watch = NULL;
		tracker->list_due = MIN(tracker->list_due, look->result ? NEVER : tracker->now);
	} else if (!watch && inquiry->discovers) {
		r = discover(tracker, look, &watch);
	}
	if (r < 0 || !watch)
		return r;

	/* It was a look at an earlier holder of the number. */
	if (!watch->process->synthesized && watch->process->since >= look->since)
		return 0;
	if (look->what & LOOK_CGROUP)
		schedule_after_facts(tracker, watch, look);
	if (look->result < 0 || look->since < watch->ledger->since_exec)
		schedule_facts(tracker, watch, NEVER, look->what & (LOOK_THREADS | LOOK_INNER_PID));
	else if (look->what & LOOK_THREADS)
		r = reconcile_threads(tracker, watch, look);
	if (r == 0 && look->result == 0)
		r = reconcile_facts(tracker, watch, look);
	if (r == 0 && look->result == 0)
		r = reconcile_usage(tracker, watch, look);
	if (r == 0 && (look->what & LOOK_MAPS) &&
	    (watch->ledger->reader == look->pid || (inquiry->discovers && !watch->ledger->reader)))
		r = reconcile_maps(tracker, watch, look);
	return r;
}

/* A child whose fork was missed. If its parent lacked events then, so does it. */
static int invite_child(struct tracker *tracker, const struct seen_task *child)
{
	const struct watch *parent = watch_find(tracker, child->stat.ppid);
	struct attach *attach = tracker->setup.attach;

	if (!parent && !idmap_get(&tracker->invited, child->stat.ppid))
		return 0;
	if (parent && parent->unwatched)
		return 0;
	if (cover_may_lack(tracker, child->id, child->stat.start) &&
	    race_begin(attach, child->id, attach->plan.probes, true) == -ENOMEM)
		return -ENOMEM;
	return tasks_invite(tracker, child->id);
}

/* One that is missing from a single list may be in the middle of its exit. */
static int detach_leavers(struct tracker *tracker, const struct look *look)
{
	pid_list leavers = { 0 };
	struct watch *watch;
	int r = 0;

	IDMAP_FOREACH(&tracker->watches, watch)
		if (r == 0 && watch->listed_at < tracker->listed_at &&
		    watch->process->since < look->since)
			r = array_push(&leavers, watch->process->pid);
	for (size_t i = 0; r == 0 && i < leavers.n; i++) {
		watch = watch_find(tracker, leavers.items[i]);

		struct event event = watch_event(tracker, watch, EVENT_GAP, leavers.items[i]);
		event.gap = (struct event_gap){ watch->listed_at, tracker->now,
						.cause = GAP_LOST_SIGHT };
		r = emit(tracker, &event);
		if (r == 0)
			r = tasks_end_process(tracker, watch, EXIT_DETACHED);
	}
	free(leavers.items);
	tracker->listed_at = look->since;
	return r;
}

int reconcile_list(struct tracker *tracker, const struct look *look)
{
	int r = 0;

	if (look->result < 0) {
		tracker->list_due = MIN(tracker->list_due, tracker->now + LIST_RETRY_PAUSE);
		return look->result == -ENOMEM ? -ENOMEM : 0;
	}
	for (size_t i = 0; r == 0 && i < look->tasks.n; i++) {
		const struct seen_task *process = &look->tasks.items[i];
		struct watch *watch = watch_find(tracker, process->id);

		if (watch)
			watch->listed_at = look->since;
		else if (!idmap_get(&tracker->invited, process->id) &&
			 !tasks_has_exited(tracker, process->id))
			r = look->what & LOOK_LIST_YOUNG ? invite_child(tracker, process)
							 : tasks_invite(tracker, process->id);
	}
	return r == 0 && look->cgroup_fd >= 0 ? detach_leavers(tracker, look) : r;
}
