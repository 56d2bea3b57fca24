#include "track/snapshot-requests.h"

#include "track/cgroups.h"
#include "track/mapped-files.h"
#include "track/usage.h"

#define READING_MAX 96
#define ARRIVED_BYTES_MAX (8 * MIB)

bool snapshot_requests_have_room(const struct snapshot_requests *requests)
{
	return requests->n_reading < READING_MAX && requests->arrived_bytes < ARRIVED_BYTES_MAX;
}

void snapshot_request_free(struct snapshot_request *request)
{
	for (size_t i = 0; i < request->files.n; i++)
		file_unref(request->files.items[i]);
	free((void *)request->files.items);
	proc_snapshot_done(&request->snapshot);
	free(request);
}

void snapshot_requests_done(struct snapshot_requests *requests)
{
	struct snapshot_request *request;

	IDMAP_FOREACH(&requests->by_pid, request)
		snapshot_request_free(request);
	idmap_done(&requests->by_pid);
}

static int suggest_threads(const struct tracked_process *process, struct proc_snapshot *snapshot)
{
	const struct thread *thread;

	IDMAP_FOREACH(&process->modelled->threads, thread)
		if (array_push(&snapshot->tasks, (struct seen_task){ .id = thread->tid }) < 0)
			return -ENOMEM;
	return 0;
}

int snapshot_request_start(struct snapshot_requests *requests, uint32_t pid, unsigned what,
			   unsigned flags)
{
	const struct tracked_process *process = process_find(requests->table, pid);
	struct snapshot_request *request = idmap_get(&requests->by_pid, pid);
	bool discovers = flags & REQUEST_DISCOVERS;

	if (request) {
		requests->n_discovering += discovers && !request->discovers;
		request->discovers |= discovers;
		return 0;
	}
	request = calloc(1, sizeof(*request));
	if (!request)
		return -ENOMEM;

	request->discovers = discovers;
	request->snapshot = (struct proc_snapshot){
		.pid = pid,
		.sharer = process ? process->sharer : 0,
		.what = what,
		.started_after = what & READ_LIST_ENROLLED ? 0 : requests->started_after,
		.cgroup_fd = requests->cgroup_fd,
	};
	if ((process && (what & READ_THREADS) &&
	     suggest_threads(process, &request->snapshot) < 0) ||
	    idmap_put(&requests->by_pid, pid, request) < 0) {
		snapshot_request_free(request);
		return -ENOMEM;
	}
	requests->n_reading++;
	requests->n_discovering += discovers;
	call_service(requests->table->context->services, start_snapshot, &request->snapshot,
		     flags & REQUEST_URGENT);
	return 0;
}

static int start_if_due(struct snapshot_requests *requests, struct tracked_process *process,
			uint64_t now)
{
	const struct track_context *context = process->context;
	struct mm_state *mm = process->mm;
	unsigned what = process->wanted;

	if (now < MAX(mm->blind_until, context->blind_until) + SETTLING_TIME ||
	    !snapshot_requests_have_room(requests) || snapshot_request_find(requests, process->pid))
		return 0;
	if (mm->snapshot_due <= now && !mm->reader) {
		what |= READ_MAPS | (process->sharer ? READ_SHARER : 0);
		mm->snapshot_due = NEVER;
		mm->reader = process->pid;
		if (!mm_is_in_doubt(mm) || process_is_polled(process))
			mm->audit_at = now;
	} else if (process->facts_due > now) {
		return 0;
	}
	if (process->facts_due <= now) {
		what |= READ_USAGE | (context->has_task_hooks ? 0 : READ_CGROUP) |
			(process->unwatched ? READ_THREADS : 0) |
			(usage_wants_limits(process) ? READ_LIMITS : 0);
		process->facts_due = NEVER;
	}
	process->wanted = 0;
	return snapshot_request_start(requests, process->pid, what, 0);
}

int snapshot_requests_start_due(struct snapshot_requests *requests)
{
	struct process_table *table = requests->table;
	uint64_t now = real_time(table->context);
	struct tracked_process *process;
	int r = 0;

	if (now < table->next_due || !snapshot_requests_have_room(requests))
		return 0;

	table->next_due = NEVER;
	IDMAP_FOREACH(&table->by_pid, process) {
		if (r == 0 && MIN(process->mm->snapshot_due, process->facts_due) <= now)
			r = start_if_due(requests, process, now);
		table->next_due =
			MIN(table->next_due, MIN(process->mm->snapshot_due, process->facts_due));
	}
	return r;
}

static int request_files(struct track_context *context, struct snapshot_request *request)
{
	const struct proc_snapshot *snapshot = &request->snapshot;
	const struct mapped_file asker = { .time = snapshot->since,
					   .pid = snapshot->pid,
					   .tid = snapshot->live_tid };
	struct region_reader reader = region_list_read(&snapshot->maps);
	bool after_copy = false;

	for (const struct region *line; (line = region_reader_next(&reader));) {
		_cleanup_(file_unrefp) struct file *file = NULL;
		struct region region = *line;

		/* A program that copied all its code onto huge pages is known by what follows. */
		if (after_copy && region.offset > 0 && !(region.perms & PERM_SHARED))
			region.perms |= PERM_EXEC;
		after_copy = region.perms & PERM_EXEC &&
			     (region.name_size == 0 || region_is_named(&region, HUGE_PAGES_NAME));

		int r = mapped_file_request(context, &region, asker, &file);
		if (r == 0 && file)
			r = array_push(&request->files, file);
		if (r < 0)
			return r;
		file = NULL;
	}
	return 0;
}

static size_t request_size(const struct snapshot_request *request)
{
	return sizeof(*request) + request->snapshot.maps.bytes.capacity +
	       request->snapshot.tasks.capacity * sizeof(struct seen_task);
}

int snapshot_requests_collect(struct snapshot_requests *requests)
{
	struct track_context *context = requests->table->context;
	int r = 0;

	for (struct proc_snapshot *snapshot = call_service(context->services, collect_snapshots);
	     snapshot; snapshot = proc_snapshot_next(snapshot)) {
		struct snapshot_request *request = idmap_get(&requests->by_pid, snapshot->pid);

		assert(request && !request->arrived_at);
		request->arrived_at = real_time(context);
		*(requests->first_arrived ? &requests->last_arrived->next
					  : &requests->first_arrived) = request;
		requests->last_arrived = request;
		requests->n_reading--;
		requests->arrived_bytes += request_size(request);
		if (r == 0 && snapshot->result == 0 && snapshot->maps_result == 0)
			r = request_files(context, request);
		if (r == 0) /* With no time to wait, this only starts the lookup. */
			r = cgroup_await_snapshot(context, snapshot, 0);
	}
	return r;
}

static bool waits_for_files(const struct track_context *context,
			    const struct snapshot_request *request)
{
	uint64_t version;

	for (size_t i = 0; i < request->files.n; i++)
		if (call_service(context->services, identify_file, request->files.items[i],
				 request->snapshot.since, &version) == IDENTITY_PENDING)
			return real_time(context) < request->arrived_at + VERSION_WAIT_MAX;
	return false;
}

int snapshot_requests_take(struct snapshot_requests *requests, uint64_t time,
			   struct snapshot_request **ret)
{
	struct snapshot_request *request = requests->first_arrived;

	*ret = NULL;
	if (!request || snapshot_turn(&request->snapshot) > time)
		return 0;
	if (waits_for_files(requests->table->context, request))
		return -EAGAIN;
	int r = cgroup_await_snapshot(requests->table->context, &request->snapshot,
				      request->arrived_at);
	if (r < 0)
		return r;

	requests->first_arrived = request->next;
	requests->arrived_bytes -= request_size(request);
	requests->n_discovering -= request->discovers;
	*ret = idmap_remove(&requests->by_pid, request->snapshot.pid);
	return 0;
}
