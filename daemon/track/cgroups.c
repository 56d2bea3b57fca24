#include "track/cgroups.h"

#include "track/schedule.h"

/* A container that ends at once has no later chance to get its name. */
#define LINK_WAIT_MAX (3 * SECOND)

/* This spares hosts without Kubernetes any further work. */
static bool may_be_pod(const void *path, size_t size)
{
	return size > 0 && memmem(path, size, "kubepods", strlen("kubepods"));
}

static struct text *text_of_path(const struct track_context *context, struct cursor path)
{
	return pool_text(context->pool, (const char *)path.at,
			 MIN(cursor_left(&path), TEXT_SIZE_MAX));
}

/*
 * Starts the lookup. Returns -EAGAIN while that is in state @least or an earlier one. The first
 * answer is awaited beyond @patience, which a record may have used up behind others.
 */
static int await_pod(const struct track_context *context, struct cursor path, enum pod_state least,
		     uint64_t arrived_at, uint64_t patience)
{
	struct pod pod;

	if (!may_be_pod(path.at, cursor_left(&path)))
		return 0;
	_cleanup_(text_unrefp) struct text *cgroup = text_of_path(context, path);
	int state =
		cgroup ? call_service(context->services, find_pod, cgroup, POD_ASK, &pod) : -ENOMEM;
	if (state < (int)least)
		return MIN(state, 0);
	return arrived_at && (state == POD_PENDING || real_time(context) < arrived_at + patience)
		       ? -EAGAIN
		       : 0;
}

int cgroup_await_record(const struct track_context *context, const struct record *record)
{
	_cleanup_(buffer_done) struct buffer path = { 0 };
	const struct record_task *task = &record->task;

	if (!(task->facts.header.flags & RAW_HAS_CGROUP) ||
	    !may_be_pod(task->cgroup_names, task->facts.cgroup_names_size))
		return 0;
	record_put_cgroup_path(task, &path);
	return path.failed ? -ENOMEM
			   : await_pod(context, cursor_over(path.data, path.size), POD_UNLINKED,
				       record->arrived_at, WAIT_MAX);
}

int cgroup_await_snapshot(const struct track_context *context, const struct proc_snapshot *snapshot,
			  uint64_t arrived_at)
{
	return await_pod(context, cgroup_file_path(snapshot->cgroup.data, snapshot->cgroup.size),
			 POD_PENDING, arrived_at, WAIT_MAX);
}

int cgroup_await_exit(const struct tracked_process *process, const struct record *record)
{
	const struct text *cgroup = process->modelled->cgroup;

	if (!cgroup || process->modelled->pod.container)
		return 0;
	return await_pod(process->context, cursor_over(cgroup->bytes, cgroup->size), POD_UNLINKED,
			 record->arrived_at, process->starts_container ? LINK_WAIT_MAX : WAIT_MAX);
}

int cgroup_take_exec(struct tracked_process *process)
{
	const struct process *own = process->modelled;
	struct pod pod;

	if (!own->pod.name || own->pod.container)
		return 0;

	const struct process *parent = model_process(process->context->model, own->ppid);
	if (parent && parent->cgroup == own->cgroup && own->inner_pid != 1)
		return 0;
	process->starts_container = true;
	return call_service(process->context->services, find_pod, own->cgroup, POD_HURRY, &pod) < 0
		       ? -ENOMEM
		       : 0;
}

/* The names that a process has stay, even if the kubelet's logs are removed. */
static int log_cgroup(struct tracked_process *process, struct event_cgroup place, bool synthesized,
		      enum pod_need need)
{
	const struct process *known = process->modelled;
	struct event event = process_event(process, EVENT_CGROUP, synthesized ? 0 : process->pid);
	bool has_stayed = place.path == known->cgroup;

	if (!(has_stayed && known->pod.container) &&
	    may_be_pod(place.path->bytes, place.path->size) &&
	    call_service(process->context->services, find_pod, place.path, need, &place.pod) < 0)
		return -ENOMEM;
	if (has_stayed && !place.pod.name)
		place.pod = known->pod;
	if (has_stayed && place.inner_pid == known->inner_pid &&
	    pod_equals(&place.pod, &known->pod))
		return 0;
	event.cgroup = place;
	return emit(process->context, &event);
}

static int set_cgroup(struct tracked_process *process, struct cursor path, uint32_t inner_pid,
		      bool synthesized)
{
	_cleanup_(text_unrefp) struct text *cgroup = text_of_path(process->context, path);

	return cgroup ? log_cgroup(process, (struct event_cgroup){ cgroup, inner_pid }, synthesized,
				   POD_ASK)
		      : -ENOMEM;
}

int cgroup_take_record(struct tracked_process *process, const struct record_task *task)
{
	_cleanup_(buffer_done) struct buffer path = { 0 };

	if (!(task->facts.header.flags & RAW_HAS_CGROUP)) {
		schedule_facts(process, process->context->now, READ_CGROUP | READ_INNER_PID);
		return 0;
	}
	record_put_cgroup_path(task, &path);
	if (path.failed)
		return -ENOMEM;
	process->moved_at = process->context->now;
	return set_cgroup(process, cursor_over(path.data, path.size), task->facts.inner_pid, false);
}

int cgroup_take_snapshot(struct tracked_process *process, const struct proc_snapshot *snapshot)
{
	struct cursor path = cgroup_file_path(snapshot->cgroup.data, snapshot->cgroup.size);

	if (!cursor_left(&path) || process->moved_at > snapshot->since)
		return 0;
	return set_cgroup(process, path,
			  snapshot->what & READ_INNER_PID ? snapshot->inner_pid
							  : process->modelled->inner_pid,
			  true);
}

int cgroups_tend(struct process_table *table)
{
	struct tracked_process *process;

	int r = call_service(table->context->services, tend_pods);
	if (r <= 0)
		return r;
	IDMAP_FOREACH(&table->by_pid, process) {
		const struct event_cgroup place = { process->modelled->cgroup,
						    process->modelled->inner_pid };

		r = place.path ? log_cgroup(process, place, true, POD_PEEK) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}
