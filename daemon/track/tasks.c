/* Which processes belong in the model, and the births and deaths of their threads. */
#include "attach/race.h"
#include "track/state.h"

#define EXIT_MEMORY (10 * SECOND)

/* Most processes are gone by then, and need no look. */
#define INFANCY (400 * MSEC)
#define FORK_AUDIT_DELAY SECOND

bool tasks_has_exited(const struct tracker *tracker, uint32_t tid)
{
	return idmap_get(&tracker->exits[0], tid) || idmap_get(&tracker->exits[1], tid);
}

static void forget_exit(struct tracker *tracker, uint32_t tid)
{
	idmap_remove(&tracker->exits[0], tid);
	idmap_remove(&tracker->exits[1], tid);
}

static int remember_exit(struct tracker *tracker, uint32_t tid)
{
	if (tracker->now > tracker->exits_turned_at + EXIT_MEMORY) {
		idmap_done(&tracker->exits[1]);
		tracker->exits[1] = tracker->exits[0];
		tracker->exits[0] = (struct idmap){ 0 };
		tracker->exits_turned_at = tracker->now;
	}
	return idmap_put_number(&tracker->exits[0], tid, 1);
}

int tasks_end_thread(struct tracker *tracker, uint32_t tid, enum exit_kind kind)
{
	const struct thread *thread = model_thread(tracker->model, tid);
	if (!thread)
		return 0;

	uint32_t pid = thread->process->pid;
	bool is_last = thread->process->threads.n == 1;
	struct event event = {
		.time = tracker->now,
		.pid = pid,
		.tid = tid,
		.type = EVENT_EXIT,
		.synthesized = kind != EXIT_SEEN,
		.exit_kind = kind,
	};
	struct watch *watch = is_last ? idmap_remove(&tracker->watches, pid) : NULL;
	if (watch)
		watch_free(tracker, watch);
	stack_unref(samples_claim_call_stack(tracker, tid));

	int r = emit(tracker, &event);
	if (r < 0 || kind != EXIT_SEEN)
		return r;
	r = remember_exit(tracker, tid);
	return r == 0 && is_last ? remember_exit(tracker, pid) : r;
}

int tasks_end_process(struct tracker *tracker, struct watch *watch, enum exit_kind kind)
{
	const struct idmap *threads = &watch->process->threads;
	int r = 0;

	for (size_t left = threads->n; r == 0 && left > 0; left--) {
		size_t position = 0;
		const struct thread *thread = idmap_next(threads, &position);

		r = tasks_end_thread(tracker, thread->tid, kind);
	}
	return r;
}

/* A number has a new holder, so whoever has it in the model has exited unseen. */
static int vacate(struct tracker *tracker, uint32_t tid)
{
	struct watch *watch = watch_find(tracker, tid);

	forget_exit(tracker, tid);
	return watch ? tasks_end_process(tracker, watch, EXIT_MISSED)
		     : tasks_end_thread(tracker, tid, EXIT_MISSED);
}

int tasks_name(struct tracker *tracker, struct watch *watch, uint32_t tid, const char *name,
	       size_t size, bool synthesized)
{
	const struct thread *thread = model_thread(tracker->model, tid);
	_cleanup_(text_unrefp) struct text *comm = pool_text(tracker->setup.pool, name, size);
	struct event event = watch_event(tracker, watch, EVENT_COMM, tid);

	if (!comm)
		return -ENOMEM;
	if (comm == (thread ? thread->comm : watch->process->comm))
		return 0;
	event.synthesized = synthesized;
	event.comm = comm;
	return emit(tracker, &event);
}

int tasks_add_thread(struct tracker *tracker, struct watch *watch, uint32_t tid, const char *comm)
{
	struct event event = watch_event(tracker, watch, EVENT_FORK, tid);

	event.synthesized = true;
	event.fork = (struct event_fork){ .parent_pid = event.pid, .kind = FORK_THREAD };

	int r = tid == event.pid ? 0 : vacate(tracker, tid);
	if (r == 0)
		r = emit(tracker, &event);
	return r == 0 && comm ? tasks_name(tracker, watch, tid, comm, strlen(comm), true) : r;
}

/* Those that had started by now; the rest will have their records. @tid is known to be alive. */
static int adopt_threads(struct tracker *tracker, struct watch *watch, uint32_t tid,
			 const struct look *look)
{
	uint32_t pid = watch->process->pid;
	int r = tasks_name(tracker, watch, pid, look->stat.comm, strlen(look->stat.comm), true);

	for (size_t i = 0; r == 0 && i < look->tasks.n; i++) {
		const struct seen_task *thread = &look->tasks.items[i];

		if (thread->result == 0 && thread->id != pid &&
		    (thread->id == tid || thread->stat.start <= boot_time(tracker, tracker->now)))
			r = tasks_add_thread(tracker, watch, thread->id, thread->stat.comm);
	}
	return r;
}

int tasks_adopt(struct tracker *tracker, uint32_t pid, uint32_t tid, const struct look *look,
		struct watch **ret)
{
	const struct watch *sharer =
		look && look->shares_memory ? watch_find(tracker, look->sharer) : NULL;
	struct event event = {
		.time = tracker->now,
		.pid = pid,
		.tid = pid,
		.type = EVENT_FORK,
		.synthesized = true,
		.fork = {
			.parent_pid = look ? look->stat.ppid : 0,
			.space_pid = sharer ? look->sharer : 0,
			.kind = sharer ? FORK_SHARE : FORK_FOUND,
			.start = look ? look->stat.start : boot_time(tracker, tracker->now),
		},
	};
	struct ledger *shared = sharer ? sharer->ledger : NULL;
	struct watch *watch;

	idmap_remove(&tracker->invited, pid);
	forget_exit(tracker, pid);
	int r = shared && model_thread(tracker->model, pid) ? 0 : vacate(tracker, pid);
	if (r == 0)
		r = emit(tracker, &event);
	if (r == 0)
		r = watch_create(tracker, pid, shared, &watch);
	if (r != 0)
		return r;

	watch->sharer = event.fork.space_pid;
	watch->ledger->from_found = true;
	if (!look || look->what != LOOK_EVERYTHING)
		schedule_facts(tracker, watch, tracker->now + (look ? SECOND : 0),
			       LOOK_THREADS | LOOK_INNER_PID);
	if (look)
		r = adopt_threads(tracker, watch, tid, look);
	if (r == 0 && !model_thread(tracker->model, tid))
		r = tasks_add_thread(tracker, watch, tid, NULL);
	if (r == 0 && look)
		r = reconcile_facts(tracker, watch, look);

	*ret = watch;
	if (r < 0 || shared)
		return r;

	/* Its records have counted since it was asked about, and so does one of this moment. */
	uint64_t unseen_until = MIN(look ? look->since : NEVER, tracker->now - 1);
	return doubt_note(tracker, watch, 0, ADDRESS_END, MAX(unseen_until, tracker->blind_until));
}

int tasks_invite(struct tracker *tracker, uint32_t pid)
{
	int r = idmap_put_number(&tracker->invited, pid, 1);

	return r < 0 ? r : array_push(&tracker->undiscovered, pid);
}

static bool belongs(const struct tracker *tracker, const struct record *record)
{
	enum target_kind target = tracker->setup.options->target;

	/* An exit is followed by samples, and by more only if it was a false one. */
	if (tasks_has_exited(tracker, record->pid))
		return record->type == RECORD_MAP || record->type == RECORD_EXEC;
	if (record->pid == tracker->setup.command_pid)
		return record->type == RECORD_EXEC;
	if (record->type == RECORD_EXIT ||
	    (record->type == RECORD_UNPAIRED && !record->unpaired.suspect))
		return false;
	return target == TARGET_ALL || target == TARGET_CGROUP ||
	       tracker->setup.attach->plan.per_task || idmap_get(&tracker->invited, record->pid);
}

/* Its parent and start are worth a short wait. */
static int adopt_stranger(struct tracker *tracker, const struct record *record, struct watch **ret)
{
	int r = inquiry_ask(tracker, record->pid, LOOK_EVERYTHING, true, true);
	if (r < 0)
		return r;

	const struct inquiry *inquiry = idmap_get(&tracker->inquiries, record->pid);
	if (!inquiry->arrived_at && record_may_wait(record, WAIT_MAX))
		return -EAGAIN;

	const struct look *look = &inquiry->look;
	bool is_same = inquiry->arrived_at && look->result == 0 &&
		       look->stat.start <= boot_time(tracker, tracker->now);
	r = tasks_adopt(tracker, record->pid, record->tid, is_same ? look : NULL, ret);
	if (r == 0 && cover_may_lack(tracker, record->pid, (*ret)->process->start))
		r = cover_late(tracker, *ret, tracker->setup.attach->plan.probes);
	return r;
}

int tasks_owner(struct tracker *tracker, const struct record *record, struct watch **ret)
{
	struct watch *watch = watch_find(tracker, record->pid);

	*ret = watch;
	if (!watch && belongs(tracker, record))
		return adopt_stranger(tracker, record, ret);
	if (!watch)
		return record->type == RECORD_FORK ? vacate(tracker, record->fork.tid) : 0;
	if (record->type == RECORD_EXIT || record->type == RECORD_EXEC ||
	    idmap_get(&watch->process->threads, record->tid) ||
	    tasks_has_exited(tracker, record->tid) || !record->tid)
		return 0;
	return tasks_add_thread(tracker, watch, record->tid, NULL);
}

static int leave_out_unforked(struct tracker *tracker, const struct ledger *parent,
			      struct watch *child)
{
	struct cause cause = { .tid = child->process->pid, .call = CALL_FORK };

	SPACE_FOREACH(&parent->unforked, range) {
		int r = maps_remove(tracker, child, range->start, range->end, cause);
		if (r < 0)
			return r;
	}
	return 0;
}

static int inherit_ledger(struct tracker *tracker, const struct ledger *parent, struct watch *child,
			  const struct record_fork *fork)
{
	struct ledger *ledger = child->ledger;

	ledger->brk = parent->brk;
	ledger->blind_until = parent->blind_until;
	ledger->known_until = parent->known_until;
	ledger->untraced = parent->untraced;
	ledger->is_32_bit = parent->is_32_bit;
	ledger->from_found = parent->from_found;
	if (ledger_is_in_doubt(parent))
		ledger->doubt = space_copy(&parent->doubt);
	if (child->process->memory->uncertain || watch_is_polled(tracker, child))
		schedule_maps(tracker, ledger, tracker->now + INFANCY);
	else if (ledger->from_found)
		schedule_maps(tracker, ledger, tracker->now + FORK_AUDIT_DELAY);

	int r = leave_out_unforked(tracker, parent, child);
	if (r == 0 && fork->copied_at && parent->changed_at > fork->copied_at)
		r = doubt_untraced(tracker, child, 0, ADDRESS_END);
	return r;
}

/* A look can find a task just before its record's turn. */
static bool was_just_found(struct tracker *tracker, const struct record *record)
{
	const struct thread *thread = model_thread(tracker->model, record->fork.tid);

	if (!thread || thread->process->pid != record->fork.pid)
		return false;
	return record->fork.pid == record->pid ||
	       (thread->process->synthesized &&
		thread->process->start + SECOND > boot_time(tracker, record->fork.created_at));
}

int tasks_take_fork(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	const struct record_fork *fork = &record->fork;
	bool is_thread = fork->pid == record->pid;
	struct event event = {
		.time = tracker->now,
		.pid = fork->pid,
		.tid = fork->tid,
		.type = EVENT_FORK,
		.fork = {
			.parent_pid = record->pid,
			.parent_tid = record->tid,
			.space_pid = is_thread ? 0 : record->pid,
			.kind = is_thread ? FORK_THREAD : fork->shares_memory ? FORK_SHARE : FORK_COPY,
			.start = is_thread ? 0 : boot_time(tracker, fork->created_at),
		},
	};
	struct watch *child = watch;

	if (!fork->tid || fork->tid == record->pid)
		return 0;
	if (was_just_found(tracker, record))
		return cover_take_fork(tracker, watch_find(tracker, fork->pid), record);

	int r = vacate(tracker, fork->tid);
	if (r == 0)
		r = emit(tracker, &event);
	if (r == 0 && !is_thread)
		r = watch_create(tracker, fork->pid, fork->shares_memory ? watch->ledger : NULL,
				 &child);
	if (r == 0 && !is_thread) {
		child->sharer = fork->shares_memory ? record->pid : 0;
		schedule_facts(tracker, child, tracker->now + INFANCY, LOOK_INNER_PID);
		if (!fork->shares_memory)
			r = inherit_ledger(tracker, watch->ledger, child, fork);
	}
	return r < 0 ? r : cover_take_fork(tracker, child, record);
}

/*
 * An exec that gains privilege, or whose program is unreadable, takes the task's events away, and
 * that is reported as its exit.
 */
static int take_false_exit(struct tracker *tracker, struct watch *watch)
{
	struct attach *attach = tracker->setup.attach;

	watch->ledger->exec_phase = EXEC_LOADING;
	schedule_facts(tracker, watch, tracker->now, LOOK_THREADS);
	if (!attach->plan.per_task)
		return 0;

	int r = race_begin(attach, watch->process->pid, attach->plan.probes, false);
	if (r == -ENOMEM)
		return r;
	if (r < 0)
		race_end(attach, watch->process->pid);
	watch->ledger->exec_phase = EXEC_OVER;
	watch->unwatched = watch->ledger->untraced = r < 0;
	tracker->list_due = MIN(tracker->list_due, tracker->now);

	struct event_gap gap = { tracker->now, clock_now(), .cause = GAP_LOST_SIGHT };
	return doubt_raise(tracker, watch, 0, ADDRESS_END, gap);
}

int tasks_take_exit(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	struct ledger *ledger = watch->ledger;

	/* Twin events report it twice. */
	if (tracker->setup.attach->plan.per_task && record->time - watch->false_exit_at < MSEC)
		return 0;
	if (ledger->exec_phase == EXEC_BEGUN && record->time > tracker->blind_until) {
		watch->false_exit_at = record->time;
		return take_false_exit(tracker, watch);
	}
	race_take_exit(tracker->setup.attach, record->pid, record->tid);
	if (!idmap_get(&watch->process->threads, record->tid))
		return remember_exit(tracker, record->tid);
	return tasks_end_thread(tracker, record->tid, EXIT_SEEN);
}
