#include "snapshot/proc-snapshot.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "snapshot/memory-limits.h"

#define CGROUP_DEPTH_MAX 64

void proc_snapshot_done(struct proc_snapshot *snapshot)
{
	free(snapshot->tasks.items);
	region_list_done(&snapshot->maps);
	buffer_done(&snapshot->cgroup);
}

int proc_read_stat(struct broker_channel *channel, uint32_t pid, uint32_t tid,
		   struct task_stat *ret)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	int r = broker_read_proc(channel, pid, tid, PROC_STAT, &text);

	return r < 0 ? r : stat_parse(text.data, text.size, ret);
}

static int compare_ids(const void *a, const void *b)
{
	uint32_t x = ((const struct seen_task *)a)->id, y = ((const struct seen_task *)b)->id;

	return COMPARE(x, y);
}

static void sort_tasks(struct proc_snapshot *snapshot)
{
	size_t n = 0;

	if (snapshot->tasks.n > 0)
		qsort(snapshot->tasks.items, snapshot->tasks.n, sizeof(struct seen_task),
		      compare_ids);
	for (size_t i = 0; i < snapshot->tasks.n; i++)
		if (n == 0 || snapshot->tasks.items[i].id != snapshot->tasks.items[n - 1].id)
			snapshot->tasks.items[n++] = snapshot->tasks.items[i];
	snapshot->tasks.n = n;
}

static int add_listed(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	_cleanup_(buffer_done) struct buffer listing = { 0 };
	int r = snapshot->what & READ_LIST_ENROLLED
			? broker_list_enrolled(channel, &listing)
			: broker_list_tasks(channel, snapshot->pid, &listing);

	for (struct cursor ids = cursor_over(listing.data, listing.size);
	     r == 0 && cursor_left(&ids);)
		r = array_push(&snapshot->tasks, (struct seen_task){ .id = cursor_u32(&ids) });
	return r;
}

/*
 * A listing can skip a thread while others exit, so only its own stat file says that one is gone.
 */
static int read_threads(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	int r = add_listed(snapshot, channel);

	sort_tasks(snapshot);
	for (size_t i = 0; r == 0 && i < snapshot->tasks.n; i++) {
		struct seen_task *thread = &snapshot->tasks.items[i];

		thread->result = proc_read_stat(channel, snapshot->pid, thread->id, &thread->stat);
		if (thread->result == 0 && thread->stat.dead)
			thread->result = -ESRCH;
	}
	return r;
}

/* Once the main thread has exited, its files are empty. */
static int find_live_thread(struct proc_snapshot *snapshot)
{
	int r = -ESRCH;

	if (!snapshot->stat.exiting) {
		snapshot->live_tid = snapshot->pid;
		return 0;
	}
	for (size_t i = 0; i < snapshot->tasks.n; i++) {
		const struct seen_task *thread = &snapshot->tasks.items[i];

		if (thread->result == 0 && !thread->stat.exiting) {
			snapshot->live_tid = thread->id;
			return 0;
		}
		if (thread->result != -ESRCH)
			r = -EAGAIN;
	}
	return r;
}

static int consume_maps(void *list, struct buffer *text)
{
	return region_list_consume(list, text);
}

/* A maps file shows a line break and the four characters "\012" alike. map_files tells which. */
static int correct_line_breaks(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	_cleanup_(region_list_done) struct region_list guessed = snapshot->maps;
	_cleanup_(buffer_done) struct buffer path = { 0 };
	struct region_reader reader = region_list_read(&guessed);
	int r = 0;

	snapshot->maps = (struct region_list){ 0 };
	for (const struct region *line; r == 0 && (line = region_reader_next(&reader));) {
		struct region region = *line;

		path.size = 0;
		if (memchr(region.name, '\n', region.name_size) &&
		    broker_read_mapped_path(channel, snapshot->live_tid, region.start, region.end,
					    &path) == 0) {
			region.name = (const char *)path.data;
			region.name_size = (uint32_t)path.size;
		}
		r = region_list_add(&snapshot->maps, &region);
	}
	return r;
}

static int read_maps(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	struct task_stat after;
	int r = broker_stream_proc(channel, snapshot->pid, snapshot->live_tid, PROC_MAPS,
				   consume_maps, &snapshot->maps);

	if (r == 0 && snapshot->maps.has_line_break)
		r = correct_line_breaks(snapshot, channel);
	/*
	 * An exec or an exit cuts the file short without an error. The stat file tells, and cannot
	 * be read until the exec has been recorded.
	 */
	if (r == 0)
		r = proc_read_stat(channel, snapshot->pid, snapshot->live_tid, &after);
	if (r == 0 && !after.kernel_thread && (after.exiting || !after.loaded))
		return -EAGAIN;
	return r == -ESRCH ? -EAGAIN : r;
}

static void read_status(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	_cleanup_(buffer_done) struct buffer status = { 0 };

	if (broker_read_proc(channel, snapshot->pid, snapshot->live_tid, PROC_STATUS, &status) < 0)
		return;
	snapshot->inner_pid = status_inner_pid(status.data, status.size);
	snapshot->usage = status_usage(status.data, status.size);
	snapshot->has_limits = (snapshot->what & READ_LIMITS) && snapshot->usage.resident_bytes &&
			       snapshot->cgroup_result == 0 &&
			       memory_limits_read(channel, snapshot->pid, &snapshot->cgroup,
						  &snapshot->usage, &snapshot->limits) == 0;
}

static int read_process(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	int r = proc_read_stat(channel, snapshot->pid, 0, &snapshot->stat);
	if (r == 0 && ((snapshot->what & READ_THREADS) || snapshot->stat.exiting))
		r = read_threads(snapshot, channel);
	if (r == 0)
		r = find_live_thread(snapshot);
	if (r < 0)
		return r;

	if (snapshot->what & (READ_CGROUP | READ_LIMITS))
		snapshot->cgroup_result = broker_read_proc(
			channel, snapshot->pid, snapshot->live_tid, PROC_CGROUP, &snapshot->cgroup);
	if (snapshot->what & (READ_INNER_PID | READ_USAGE))
		read_status(snapshot, channel);
	if (snapshot->what & READ_SHARER && !snapshot->stat.kernel_thread) {
		snapshot->sharer = snapshot->sharer ? snapshot->sharer : snapshot->stat.ppid;
		r = snapshot->sharer ? broker_share_memory(channel, snapshot->pid, snapshot->sharer)
				     : -ESRCH;
		snapshot->shares_memory = r == 1;
		snapshot->has_own_memory = r == 0;
	}
	if (snapshot->what & READ_MAPS)
		snapshot->maps_result = read_maps(snapshot, channel);
	return 0;
}

/* Cgroups come and go meanwhile, and a threaded one has no list of processes. */
static int add_members(struct proc_snapshot *snapshot, int parent_fd, const char *name, int depth)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	_cleanup_(closedirp) DIR *dir = open_listing(parent_fd, name);
	int r = dir ? read_file_at(dirfd(dir), "cgroup.procs", 64 * MIB, &text) : -errno;
	if (r < 0 || !dir)
		return r == -ENOENT || r == -ENODEV || r == -EOPNOTSUPP ? 0 : r;

	for (struct cursor pids = cursor_over(text.data, text.size); r == 0 && !pids.failed;) {
		uint32_t pid = (uint32_t)procfs_number(&pids, 10);

		if (pid) /* Else it is outside the PID namespace. */
			r = array_push(&snapshot->tasks, (struct seen_task){ .id = pid });
	}
	for (const struct dirent *entry; r == 0 && (entry = next_entry(dir));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0 && depth < CGROUP_DEPTH_MAX)
			r = add_members(snapshot, dirfd(dir), entry->d_name, depth + 1);
	return r;
}

static int list_processes(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	int r = snapshot->cgroup_fd >= 0 ? add_members(snapshot, snapshot->cgroup_fd, ".", 0)
					 : add_listed(snapshot, channel);
	size_t n = 0;

	sort_tasks(snapshot);
	if (r < 0 || !(snapshot->what & READ_LIST_YOUNG))
		return r;
	for (size_t i = 0; i < snapshot->tasks.n; i++) {
		struct seen_task process = snapshot->tasks.items[i];

		if (proc_read_stat(channel, process.id, process.id, &process.stat) == 0 &&
		    process.stat.start >= snapshot->started_after)
			snapshot->tasks.items[n++] = process;
	}
	snapshot->tasks.n = n;
	return 0;
}

void proc_snapshot_take(struct proc_snapshot *snapshot, struct broker_channel *channel)
{
	snapshot->since = clock_now();
	snapshot->result =
		snapshot->pid ? read_process(snapshot, channel) : list_processes(snapshot, channel);
	snapshot->until = clock_now();
}
