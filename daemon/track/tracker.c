#include "track/tracker.h"

#include "attach/cloning.h"
#include "track/adoption.h"
#include "track/attach-verify.h"
#include "track/certainty.h"
#include "track/cgroups.h"
#include "track/exec.h"
#include "track/held-lines.h"
#include "track/lineage.h"
#include "track/lock-records.h"
#include "track/map-records.h"
#include "track/notices.h"
#include "track/prefetch.h"
#include "track/samples.h"
#include "track/schedule.h"
#include "track/snapshot-merge.h"
#include "track/threads.h"
#include "track/unsampled.h"

/* A process that never holds still does not keep the recording from being ready. */
#define FIRST_SNAPSHOTS_WAIT_MAX SECOND
/* From its last record until it can be waited for, a process may have gigabytes to free. */
#define COMMAND_END_WAIT_MAX (10 * SECOND)
#define DISCOVERY_STALL_MAX (5 * SECOND)

struct tracker {
	const struct options *options;
	struct track_context context;
	struct process_table table;
	struct snapshot_requests requests;
	struct discovery discovery;
	struct prefetch prefetch;
	struct unsampled unsampled;

	uint64_t since;
	uint64_t discovered_at, progressed_at; /* Of the first round of snapshots. */
	uint32_t command_pid;		       /* Until its exit. */
	struct command_end command_end;
	bool has_command_ended, finishing;
};

int tracker_new(const struct tracker_setup *setup, struct tracker **ret)
{
	struct tracker *tracker = malloc(sizeof(*tracker));
	bool has_task_hooks = setup->attach->plan.hooks & HOOKS_TASKS;

	if (!tracker)
		return -ENOMEM;
	*tracker = (struct tracker){
		.options = setup->options,
		.context = {
			.services = setup->services,
			.layout = setup->layout,
			.pool = setup->pool,
			.model = setup->model,
			.sink = setup->sink,
			.has_task_hooks = has_task_hooks,
			.now = setup->since,
			.blind_until = setup->since,
			.is_attaching = true,
		},
		.table = { &tracker->context, .next_due = NEVER, .oldest_hold = NEVER },
		.requests = { &tracker->table, setup->cgroup_fd },
		.discovery = {
			.context = &tracker->context,
			.table = &tracker->table,
			.requests = &tracker->requests,
			.attach = setup->attach,
			.target = setup->options->target,
			.command_pid = setup->command_pid,
			.list_due = NEVER,
		},
		.prefetch = { &tracker->discovery, .reads_cgroups = !has_task_hooks },
		.unsampled = { &tracker->table, setup->attach },
		.command_pid = setup->command_pid,
		.since = setup->since,
		.progressed_at = setup->since,
	};
	*ret = tracker;
	return 0;
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	prefetch_done(&tracker->prefetch);
	discovery_done(&tracker->discovery);
	snapshot_requests_done(&tracker->requests);
	process_table_done(&tracker->table);
	free(tracker);
}

/* The model has been told already. Forks, execs, exits and moves may be missing too. */
static int doubt_everything(struct tracker *tracker, struct event_gap gap)
{
	struct tracked_process *process;
	int r = 0;

	tracker->context.blind_until = MAX(tracker->context.blind_until, gap.until);
	IDMAP_FOREACH(&tracker->table.by_pid, process) {
		process->wanted |= READ_THREADS | READ_CGROUP;
		process->mm->exec_phase = EXEC_OVER;
		process->mm->filled.tid = 0;
		call_states_clear(&process->calls);
		if (r == 0)
			r = certainty_lose(process, 0, ADDRESS_END, gap)
				    ?: held_line_flush(process);
	}
	return r;
}

static bool is_target(const struct tracker *tracker, uint32_t pid)
{
	const pid_list *descendants = &tracker->discovery.attach->descendants;

	for (size_t i = 0; i < tracker->options->pids.n; i++)
		if (tracker->options->pids.items[i] == pid)
			return true;
	for (size_t i = 0; i < descendants->n; i++)
		if (descendants->items[i] == pid)
			return true;
	return !discovery_follows_lineage(&tracker->discovery);
}

/* Before any record is put down to a process of the last run, it must be the same process. */
static int dismiss_if_gone(struct tracker *tracker, struct tracked_process *process)
{
	struct task_stat stat;

	if (call_service(tracker->context.services, read_stat, process->pid, &stat) < 0 ||
	    has_started_after(&stat, process) || stat.start + SECOND < process->modelled->start)
		return threads_end_all(process, EXIT_MISSED);
	if (!is_target(tracker, process->pid))
		return threads_end_all(process, EXIT_DETACHED);
	schedule_facts(process, tracker->context.now, 0);
	return 0;
}

static int resume(struct tracker *tracker)
{
	struct idmap first_users = { 0 }; /* By a memory's serial. */
	pid_list pids = { 0 };
	const struct process *modelled;
	int r = 0;

	IDMAP_FOREACH(&tracker->context.model->processes, modelled) {
		const struct tracked_process *first =
			idmap_get(&first_users, modelled->memory->serial);
		struct tracked_process *process;

		r = process_add(&tracker->table, modelled->pid, first ? first->mm : NULL, &process);
		if (r == 0)
			r = array_push(&pids, modelled->pid);
		if (r == 0 && !first)
			r = idmap_put(&first_users, modelled->memory->serial, process);
		if (r < 0)
			break;
		process->sharer = first ? first->pid : 0;
		process->mm->known_until = modelled->memory->checked_at;
		process->mm->is_unread = true;
	}
	for (size_t i = 0; r == 0 && i < pids.n; i++)
		r = dismiss_if_gone(tracker, process_find(&tracker->table, pids.items[i]));
	idmap_done(&first_users);
	free(pids.items);
	return r < 0 ? r : doubt_everything(tracker, (struct event_gap){ .until = tracker->since });
}

static int invite_all(struct discovery *discovery, const uint32_t *pids, size_t n)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < n; i++)
		if (!process_find(discovery->table, pids[i]))
			r = discovery_invite(discovery, pids[i]);
	return r;
}

int tracker_start(struct tracker *tracker)
{
	struct discovery *discovery = &tracker->discovery;
	const struct options *options = tracker->options;
	const pid_list *descendants = &discovery->attach->descendants;
	uint64_t tick = tracker->context.layout.tick;
	int r = resume(tracker);

	tracker->requests.started_after =
		boot_time(&tracker->context, tracker->since) / tick * tick;
	if (!discovery_follows_lineage(discovery))
		discovery_schedule_list(discovery, tracker->since);
	if (r == 0)
		r = invite_all(discovery, options->pids.items, options->pids.n)
			    ?: invite_all(discovery, descendants->items, descendants->n);
	if (r == 0 && discovery->command_pid)
		r = snapshot_request_start(&tracker->requests, discovery->command_pid,
					   READ_USAGE | READ_CGROUP | READ_INNER_PID,
					   REQUEST_URGENT);
	return r;
}

int tracker_prefetch(struct tracker *tracker, const struct chunk *chunks, uint64_t until)
{
	return prefetch_run(&tracker->prefetch, chunks, until);
}

static int take_gap(struct tracker *tracker, const struct event_gap *gap)
{
	struct event event = { .time = tracker->context.now, .type = EVENT_GAP, .gap = *gap };
	struct tracked_process *process;
	struct call_state *call;

	int r = emit(&tracker->context, &event);
	/* The kernel reports its own code in the rings of samples. */
	if (r == 0 && gap->samples_only && gap->cause != GAP_THROTTLED)
		r = call_service(tracker->context.services, take_ksymbol, NULL);
	if (r == 0 && !gap->samples_only) {
		threads_forget_exits(&tracker->table);
		idmap_done(&tracker->prefetch.children);
		discovery_schedule_list(&tracker->discovery, gap->until);
		return doubt_everything(tracker, *gap);
	}
	/* A stack that waits may be that of an earlier call. */
	IDMAP_FOREACH(&tracker->table.by_pid, process)
		IDMAP_FOREACH(&process->calls, call) {
			stack_unref(take_ptr(&call->stack));
			call_state_drop_sample(call);
		}
	return r;
}

/* What polling knew is not enough for tracing to go on from; and polling has to begin. */
static int take_change_of_source(struct tracker *tracker)
{
	bool polls = recording_polls(&tracker->context);
	struct tracked_process *process;

	IDMAP_FOREACH(&tracker->table.by_pid, process) {
		struct event event = process_event(process, EVENT_SNAPSHOT, 0);

		schedule_activity(process, true);
		call_states_clear(&process->calls);
		int r = polls ? held_line_flush(process) : emit(&tracker->context, &event);
		if (r < 0)
			return r;
	}
	return polls ? 0
		     : doubt_everything(tracker,
					(struct event_gap){ .until = tracker->context.now });
}

static int take_event(struct tracker *tracker, struct event event)
{
	bool did_poll = recording_polls(&tracker->context);

	event.time = tracker->context.now;
	int r = emit(&tracker->context, &event);
	return r == 0 && did_poll != recording_polls(&tracker->context)
		       ? take_change_of_source(tracker)
		       : r;
}

void tracker_take_command_end(struct tracker *tracker, struct command_end end)
{
	tracker->command_end = end;
	tracker->has_command_ended = true;
}

static int take_command_exit(struct tracker *tracker, struct tracked_process *process,
			     const struct record *record)
{
	bool needs_status = !process->death.exit.has_status;

	if (process->mm->exec_phase == EXEC_BEGUN) /* It may be a false exit. */
		return 0;
	if (needs_status && !tracker->has_command_ended && !tracker->finishing &&
	    record_may_wait(&tracker->context, record, COMMAND_END_WAIT_MAX))
		return -EAGAIN;
	tracker->command_pid = 0;
	process->has_children |= tracker->options->no_children;
	return needs_status && tracker->has_command_ended
		       ? death_take_command_end(process, &tracker->command_end)
		       : 0;
}

static int take_exit(struct tracker *tracker, struct tracked_process *process,
		     const struct record *record)
{
	bool is_last = process->modelled->threads.n == 1;

	if (is_last && death_awaits_status(process, record->tid))
		return 0;

	int r = is_last && process->pid == tracker->command_pid
			? take_command_exit(tracker, process, record)
			: 0;

	if (r == 0 && is_last)
		r = unsampled_take_exit(&tracker->unsampled, process);
	return r < 0 ? r : lineage_take_exit(&tracker->discovery, process, record);
}

static int take_notice(struct tracker *tracker, struct tracked_process *process,
		       const struct record *record)
{
	struct record exit = { .type = RECORD_EXIT,
			       .time = record->time,
			       .pid = record->pid,
			       .tid = process->death.last_tid };
	int r = notice_take(process, record);

	if (r < 0 || !exit.tid || !process->death.exit.has_status)
		return r;
	tracker->context.now++; /* So that the last figures come before the end. */
	return take_exit(tracker, process, &exit);
}

static int take_for_process(struct tracker *tracker, struct tracked_process *process,
			    struct record *record)
{
	switch ((enum record_type)record->type) {
	case RECORD_MAP:
		cloning_take_other(tracker->discovery.attach, record->tid, record->time);
		return map_record_take(process, record);
	case RECORD_CHANGE:
		return lock_record_take(process, record);
	case RECORD_NOTICE:
		return take_notice(tracker, process, record);
	case RECORD_SAMPLE:
		return sample_take(process, record);
	case RECORD_EXIT:
		return cgroup_await_exit(process, record) ?: take_exit(tracker, process, record);
	case RECORD_CGROUP_MOVE:
		return lineage_take_move(process, record);
	case RECORD_EXEC:
		return exec_take(&tracker->discovery, process, record);
	case RECORD_COMM:
		process->renamed_at = tracker->context.now;
		return thread_name(process, record->tid, record->comm.name, record->comm.size,
				   false);
	case RECORD_NONE:
	case RECORD_FORK:
	case RECORD_BIRTH:
	case RECORD_KSYMBOL:
	case RECORD_GAP:
	case RECORD_EVENT:
		break;
	}
	return 0;
}

static int merge_process(struct tracker *tracker, const struct snapshot_request *request)
{
	const struct proc_snapshot *snapshot = &request->snapshot;
	int r = snapshot_merge_process(&tracker->discovery, request);
	struct tracked_process *process = process_find(&tracker->table, snapshot->pid);

	if (r < 0 || !process || snapshot->result < 0 || process->born_at >= snapshot->since)
		return r;
	return unsampled_take_count(&tracker->unsampled, process,
				    snapshot->stat.user_time + snapshot->stat.system_time);
}

static int apply_snapshots(struct tracker *tracker, uint64_t time)
{
	for (;;) {
		_cleanup_(snapshot_request_freep) struct snapshot_request *request = NULL;

		int r = snapshot_requests_take(&tracker->requests, time, &request);
		if (!request)
			return r;

		tracker->context.now = MAX(tracker->context.now, snapshot_turn(&request->snapshot));
		r = request->snapshot.pid
			    ? merge_process(tracker, request)
			    : snapshot_merge_list(&tracker->discovery, &request->snapshot);
		if (r < 0)
			return r;
	}
}

static inline int advance(struct tracker *tracker, uint64_t time)
{
	int r = tracker->requests.first_arrived ? apply_snapshots(tracker, time) : 0;

	if (r == 0)
		tracker->context.now = MAX(tracker->context.now, time);
	return r;
}

int tracker_reach(struct tracker *tracker, uint64_t time)
{
	return advance(tracker, time) ?: held_lines_tend(&tracker->table);
}

uint64_t tracker_now(const struct tracker *tracker)
{
	return tracker->context.now;
}

uint64_t tracker_size_mismatches(const struct tracker *tracker)
{
	return tracker->context.size_mismatches;
}

int tracker_take(struct tracker *tracker, struct record *record)
{
	struct tracked_process *process = NULL;

	int r = advance(tracker, record->time);
	if (r == 0 && (record->type == RECORD_BIRTH || record->type == RECORD_CGROUP_MOVE))
		r = cgroup_await_record(&tracker->context, record);
	if (r < 0)
		return r;
	if (record->type == RECORD_GAP)
		return take_gap(tracker, &record->gap);
	if (record->type == RECORD_EVENT)
		return take_event(tracker, *record->event);
	if (record->type == RECORD_KSYMBOL)
		return call_service(tracker->context.services, take_ksymbol, &record->ksymbol);
	if (record->type == RECORD_BIRTH)
		return lineage_take_birth(&tracker->discovery, record);

	r = adopt_owner(&tracker->discovery, record, &process);
	if (r == 0 && process && process->mm->audit_at)
		r = certainty_before_change(process);
	if (r == 0 && record->type == RECORD_FORK) {
		idmap_remove(&tracker->prefetch.children, record->fork.pid);
		return lineage_take_fork(&tracker->discovery, process, record);
	}
	return r == 0 && process ? take_for_process(tracker, process, record) : r;
}

int tracker_tend(struct tracker *tracker)
{
	struct snapshot_requests *requests = &tracker->requests;
	struct discovery *discovery = &tracker->discovery;
	size_t n_reading = requests->n_reading;

	assert(tracker->table.by_pid.n == tracker->context.model->processes.n);
	int r = snapshot_requests_collect(requests) ?: cgroups_tend(&tracker->table);
	if (requests->n_reading < n_reading)
		tracker->progressed_at = tracker->context.now;
	if (r == 0 && !tracker->finishing)
		r = attach_verify_tend(discovery)
			    ?: unsampled_tend(&tracker->unsampled)
			    ?: discovery_run(discovery, !tracker->discovered_at)
			    ?: snapshot_requests_start_due(requests);
	if (!tracker->discovered_at && discovery->queue.n == 0 && requests->n_discovering == 0 &&
	    discovery->list_due > tracker->since)
		tracker->discovered_at = tracker->context.now;
	if (tracker->context.is_attaching && tracker_is_ready(tracker))
		tracker->context.is_attaching = false;
	return r;
}

int tracker_finish(struct tracker *tracker)
{
	struct tracked_process *process;

	IDMAP_FOREACH(&tracker->table.by_pid, process) {
		process->facts_due = NEVER;
		if (process_is_polled(process))
			process->mm->snapshot_due = 0;
	}
	tracker->table.next_due = 0;
	tracker->discovery.list_due = NEVER;
	tracker->prefetch.reads_cgroups = false;
	tracker->finishing = true;
	unsampled_read_now(&tracker->unsampled);
	return discovery_run(&tracker->discovery, false)
		       ?: snapshot_requests_start_due(&tracker->requests);
}

int tracker_close(struct tracker *tracker)
{
	return unsampled_settle(&tracker->unsampled);
}

bool tracker_awaits_snapshots(const struct tracker *tracker)
{
	return tracker->requests.by_pid.n > 0;
}

bool tracker_is_ready(const struct tracker *tracker)
{
	uint64_t now = tracker->context.now;
	bool is_patient = now < tracker->discovered_at + FIRST_SNAPSHOTS_WAIT_MAX;
	const struct tracked_process *process;

	if (now > tracker->progressed_at + DISCOVERY_STALL_MAX)
		return true;
	if (!tracker->discovered_at || (tracker->discovery.attach->pending.n > 0 && is_patient))
		return false;
	IDMAP_FOREACH(&tracker->table.by_pid, process)
		if (mm_is_in_doubt(process->mm) && process->modelled->synthesized &&
		    (!process->mm->read_at || is_patient))
			return false;
	return true;
}
