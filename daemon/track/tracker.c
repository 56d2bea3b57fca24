#include "track/state.h"

/* A process that never holds still does not keep the recording from being ready. */
#define FIRST_SNAPSHOTS_WAIT_MAX SECOND
#define DISCOVERY_STALL_MAX (5 * SECOND)

DEFINE_CLEANUP(struct tracker *, tracker_free)

int tracker_new(const struct tracker_setup *setup, struct tracker **ret)
{
	_cleanup_(tracker_freep) struct tracker *tracker = malloc(sizeof(*tracker));
	if (!tracker)
		return -ENOMEM;

	uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
	*tracker = (struct tracker){
		.setup = *setup,
		.model = setup->model,
		.now = setup->since,
		.started_at =
			(clock_read(CLOCK_BOOTTIME) - (clock_now() - setup->since)) / tick * tick,
		.page_size = (uint64_t)getpagesize(),
		.blind_until = setup->since,
		.next_due = NEVER,
		.list_due = NEVER,
		.progressed_at = setup->since,
	};
	int r = exec_find_host_layout(tracker);
	if (r == 0)
		r = lookers_start(setup->broker, setup->wake_fd, &tracker->lookers);
	if (r == 0)
		*ret = take_ptr(&tracker);
	return r;
}

void tracker_free(struct tracker *tracker)
{
	struct watch *watch;

	if (!tracker)
		return;
	lookers_free(tracker->lookers);
	inquiry_free_all(tracker);
	IDMAP_FOREACH(&tracker->watches, watch)
		watch_free(tracker, watch);
	samples_drop_call_stacks(tracker);
	idmap_done(&tracker->watches);
	idmap_done(&tracker->exits[0]);
	idmap_done(&tracker->exits[1]);
	idmap_done(&tracker->invited);
	idmap_done(&tracker->kin);
	free(tracker->undiscovered.items);
	free(tracker->young.items);
	free(tracker);
}

/* The model has been told already. Forks, execs and exits may be missing too. */
static int doubt_everything(struct tracker *tracker, struct event_gap gap)
{
	struct watch *watch;

	tracker->blind_until = MAX(tracker->blind_until, gap.until);
	IDMAP_FOREACH(&tracker->watches, watch) {
		watch->wanted |= LOOK_THREADS;
		watch->ledger->exec_phase = EXEC_OVER;
		watch->ledger->from_found = true;
		int r = doubt_raise(tracker, watch, 0, ADDRESS_END, gap);
		if (r < 0)
			return r;
	}
	return 0;
}

static bool is_target(const struct options *options, uint32_t pid)
{
	for (size_t i = 0; i < options->pids.n; i++)
		if (options->pids.items[i] == pid)
			return true;
	return options->target == TARGET_ALL || options->target == TARGET_CGROUP;
}

/* Before any record is put down to a process of the last run, it must be the same process. */
static int dismiss_if_gone(struct tracker *tracker, uint32_t pid)
{
	struct watch *watch = watch_find(tracker, pid);
	struct task_stat stat;

	if (look_at_thread(broker_channel(tracker->setup.broker, BROKER_EVENTS), pid, pid, &stat) <
		    0 ||
	    has_started_after(&stat, watch->process) || stat.start + SECOND < watch->process->start)
		return tasks_end_process(tracker, watch, EXIT_MISSED);
	if (!is_target(tracker->setup.options, pid))
		return tasks_end_process(tracker, watch, EXIT_DETACHED);
	schedule_facts(tracker, watch, tracker->now, 0);
	return 0;
}

static int resume(struct tracker *tracker)
{
	struct idmap first_users = { 0 }; /* By a memory's serial. */
	pid_list pids = { 0 };
	const struct process *process;
	int r = 0;

	IDMAP_FOREACH(&tracker->model->processes, process) {
		const struct watch *first = idmap_get(&first_users, process->memory->serial);
		struct watch *watch;

		r = watch_create(tracker, process->pid, first ? first->ledger : NULL, &watch);
		if (r == 0)
			r = array_push(&pids, process->pid);
		if (r == 0 && !first)
			r = idmap_put(&first_users, process->memory->serial, watch);
		if (r < 0)
			break;
		watch->sharer = first ? first->process->pid : 0;
		watch->ledger->known_until = process->memory->checked_at;
	}
	for (size_t i = 0; r == 0 && i < pids.n; i++)
		r = dismiss_if_gone(tracker, pids.items[i]);
	idmap_done(&first_users);
	free(pids.items);
	return r < 0 ? r : doubt_everything(tracker, (struct event_gap){ .until = tracker->now });
}

int tracker_start(struct tracker *tracker)
{
	const struct options *options = tracker->setup.options;
	int r = resume(tracker);

	if (options->target == TARGET_ALL || options->target == TARGET_CGROUP)
		tracker->list_due = tracker->now;
	for (size_t i = 0; r == 0 && i < options->pids.n; i++)
		if (!watch_find(tracker, options->pids.items[i]))
			r = tasks_invite(tracker, options->pids.items[i]);
	if (r == 0 && tracker->setup.command_pid)
		r = inquiry_ask(tracker, tracker->setup.command_pid, LOOK_CGROUP | LOOK_INNER_PID,
				false, true);
	return r;
}

static int take_gap(struct tracker *tracker, const struct event_gap *gap)
{
	struct event event = { .time = tracker->now, .type = EVENT_GAP, .gap = *gap };

	/* The stack that waits may be that of an earlier call. */
	samples_drop_call_stacks(tracker);

	int r = emit(tracker, &event);
	if (r < 0 || gap->samples_only)
		return r;
	idmap_done(&tracker->exits[0]);
	idmap_done(&tracker->exits[1]);
	idmap_done(&tracker->kin);
	tracker->list_due = MIN(tracker->list_due, gap->until);
	return doubt_everything(tracker, *gap);
}

/* What polling knew is not enough for tracing to go on from; and polling has to begin. */
static int take_change_of_source(struct tracker *tracker)
{
	struct watch *watch;

	IDMAP_FOREACH(&tracker->watches, watch) {
		struct event event = watch_event(tracker, watch, EVENT_SNAPSHOT, 0);

		schedule_activity(tracker, watch, true);
		int r = tracker_polls(tracker) ? 0 : emit(tracker, &event);
		if (r < 0)
			return r;
	}
	if (tracker_polls(tracker))
		return 0;
	return doubt_everything(tracker, (struct event_gap){ .until = tracker->now });
}

static int take_event(struct tracker *tracker, struct event event)
{
	bool did_poll = tracker_polls(tracker);

	event.time = tracker->now;
	int r = emit(tracker, &event);
	return r == 0 && did_poll != tracker_polls(tracker) ? take_change_of_source(tracker) : r;
}

static int take_for_process(struct tracker *tracker, struct watch *watch, struct record *record)
{
	switch (record->type) {
	case RECORD_MAP:
		return maps_take(tracker, watch, record);
	case RECORD_CALL:
		return tracker_polls(tracker) ? 0 : calls_take(tracker, watch, record);
	case RECORD_UNPAIRED:
		return tracker_polls(tracker) ? 0 : calls_take_unpaired(tracker, watch, record);
	case RECORD_SAMPLE:
		return samples_take(tracker, watch, record);
	case RECORD_FORK:
		return tasks_take_fork(tracker, watch, record);
	case RECORD_EXIT:
		return tasks_take_exit(tracker, watch, record);
	case RECORD_EXEC:
		return exec_take(tracker, watch, record);
	case RECORD_COMM:
		watch->renamed_at = tracker->now;
		return tasks_name(tracker, watch, record->tid, record->comm.name, record->comm.size,
				  false);
	default:
		return 0;
	}
}

int tracker_reach(struct tracker *tracker, uint64_t time)
{
	int r = tracker->first_arrived ? inquiry_apply_until(tracker, time) : 0;

	if (r == 0)
		tracker->now = MAX(tracker->now, time);
	return r;
}

uint64_t tracker_now(const struct tracker *tracker)
{
	return tracker->now;
}

int tracker_take(struct tracker *tracker, struct record *record)
{
	struct watch *watch = NULL;

	int r = tracker_reach(tracker, record->time);
	if (r < 0)
		return r;
	if (record->type == RECORD_GAP)
		return take_gap(tracker, &record->gap);
	if (record->type == RECORD_EVENT)
		return take_event(tracker, *record->event);
	if (record->type == RECORD_FORK && tracker->kin.n)
		idmap_remove(&tracker->kin, record->fork.pid);

	r = tasks_owner(tracker, record, &watch);
	if (r == 0 && watch)
		r = doubt_before_change(tracker, watch);
	return r == 0 && watch ? take_for_process(tracker, watch, record) : r;
}

int tracker_tend(struct tracker *tracker)
{
	size_t n_asked = tracker->n_asked;
	int r = inquiry_collect(tracker);

	if (tracker->n_asked < n_asked)
		tracker->progressed_at = tracker->now;
	if (r == 0 && !tracker->finishing)
		r = cover_tend(tracker);
	if (r == 0 && !tracker->finishing)
		r = schedule_run(tracker);
	if (!tracker->discovered_at && tracker->undiscovered.n == 0 &&
	    tracker->n_discovering == 0 && tracker->list_due > tracker->setup.since)
		tracker->discovered_at = tracker->now;
	return r;
}

int tracker_finish(struct tracker *tracker)
{
	struct watch *watch;

	IDMAP_FOREACH(&tracker->watches, watch) {
		watch->facts_due = NEVER;
		if (watch_is_polled(tracker, watch))
			watch->ledger->look_due = 0;
	}
	tracker->next_due = 0;
	tracker->list_due = NEVER;
	tracker->finishing = true;
	return schedule_run(tracker);
}

bool tracker_is_looking(const struct tracker *tracker)
{
	return tracker->inquiries.n > 0;
}

bool tracker_is_ready(const struct tracker *tracker)
{
	const struct watch *watch;

	if (tracker->now > tracker->progressed_at + DISCOVERY_STALL_MAX)
		return true;
	if (!tracker->discovered_at)
		return false;
	if (tracker->setup.attach->races.n > 0 &&
	    tracker->now < tracker->discovered_at + FIRST_SNAPSHOTS_WAIT_MAX)
		return false;
	IDMAP_FOREACH(&tracker->watches, watch)
		if (ledger_is_in_doubt(watch->ledger) && watch->process->synthesized &&
		    (!watch->ledger->looked_at ||
		     tracker->now < tracker->discovered_at + FIRST_SNAPSHOTS_WAIT_MAX))
			return false;
	return true;
}
