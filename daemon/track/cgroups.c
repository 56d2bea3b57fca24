#include "track/cgroups.h"

#include "track/schedule.h"

static int set_cgroup(struct tracked_process *process, struct cursor path, uint32_t inner_pid,
		      bool synthesized)
{
	struct event event = process_event(process, EVENT_CGROUP, synthesized ? 0 : process->pid);
	_cleanup_(text_unrefp) struct text *cgroup =
		pool_text(process->context->pool, (const char *)path.at,
			  MIN(cursor_left(&path), TEXT_SIZE_MAX));

	if (!cgroup)
		return -ENOMEM;
	if (cgroup == process->modelled->cgroup && inner_pid == process->modelled->inner_pid)
		return 0;
	event.cgroup = (struct event_cgroup){ cgroup, inner_pid };
	return emit(process->context, &event);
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
