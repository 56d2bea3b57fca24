#include "snapshot/look.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"

#define CGROUP_DEPTH_MAX 64

void look_done(struct look *look)
{
	free(look->tasks.items);
	buffer_done(&look->maps);
	buffer_done(&look->cgroup);
}

int look_at_thread(struct broker_channel *channel, uint32_t pid, uint32_t tid,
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

static void sort_tasks(struct look *look)
{
	size_t n = 0;

	if (look->tasks.n > 0)
		qsort(look->tasks.items, look->tasks.n, sizeof(struct seen_task), compare_ids);
	for (size_t i = 0; i < look->tasks.n; i++)
		if (n == 0 || look->tasks.items[i].id != look->tasks.items[n - 1].id)
			look->tasks.items[n++] = look->tasks.items[i];
	look->tasks.n = n;
}

static int add_listed(struct look *look, struct broker_channel *channel)
{
	_cleanup_(buffer_done) struct buffer listing = { 0 };
	int r = broker_list_tasks(channel, look->pid, &listing);

	for (struct cursor ids = cursor_over(listing.data, listing.size);
	     r == 0 && cursor_left(&ids);)
		r = array_push(&look->tasks, (struct seen_task){ .id = cursor_u32(&ids) });
	return r;
}

/*
 * A listing can skip a thread while others exit, so only its own stat file says that one is gone.
 */
static int read_threads(struct look *look, struct broker_channel *channel)
{
	int r = add_listed(look, channel);

	sort_tasks(look);
	for (size_t i = 0; r == 0 && i < look->tasks.n; i++) {
		struct seen_task *thread = &look->tasks.items[i];

		thread->result = look_at_thread(channel, look->pid, thread->id, &thread->stat);
		if (thread->result == 0 && thread->stat.dead)
			thread->result = -ESRCH;
	}
	return r;
}

/* Once the main thread has exited, its files are empty. */
static int find_live_thread(struct look *look)
{
	int r = -ESRCH;

	if (!look->stat.exiting) {
		look->live_tid = look->pid;
		return 0;
	}
	for (size_t i = 0; i < look->tasks.n; i++) {
		const struct seen_task *thread = &look->tasks.items[i];

		if (thread->result == 0 && !thread->stat.exiting) {
			look->live_tid = thread->id;
			look->stat.resident_bytes = thread->stat.resident_bytes;
			return 0;
		}
		if (thread->result != -ESRCH)
			r = -EAGAIN;
	}
	return r;
}

static int read_maps(struct look *look, struct broker_channel *channel)
{
	struct task_stat after;
	int r = broker_read_proc(channel, look->pid, look->live_tid, PROC_MAPS, &look->maps);

	/*
	 * An exec or an exit cuts the file short without an error. The stat file tells, and cannot
	 * be read until the exec has been recorded.
	 */
	if (r == 0)
		r = look_at_thread(channel, look->pid, look->live_tid, &after);
	if (r == 0 && !after.kernel_thread && (after.exiting || !after.loaded))
		return -EAGAIN;
	return r == -ESRCH ? -EAGAIN : r;
}

static int look_at_process(struct look *look, struct broker_channel *channel)
{
	_cleanup_(buffer_done) struct buffer status = { 0 };

	int r = look_at_thread(channel, look->pid, look->pid, &look->stat);
	if (r == 0 && ((look->what & LOOK_THREADS) || look->stat.exiting))
		r = read_threads(look, channel);
	if (r == 0)
		r = find_live_thread(look);
	if (r < 0)
		return r;

	if (look->what & LOOK_CGROUP &&
	    broker_read_proc(channel, look->pid, look->live_tid, PROC_CGROUP, &look->cgroup) < 0)
		look->cgroup.size = 0;
	if (look->what & LOOK_INNER_PID &&
	    broker_read_proc(channel, look->pid, look->live_tid, PROC_STATUS, &status) == 0)
		look->inner_pid = status_inner_pid(status.data, status.size);
	if (look->what & LOOK_FOR_SHARER && !look->stat.kernel_thread) {
		look->sharer = look->sharer ? look->sharer : look->stat.ppid;
		r = look->sharer ? broker_share_memory(channel, look->pid, look->sharer) : -ESRCH;
		look->shares_memory = r == 1;
		look->has_own_memory = r == 0;
	}
	if (look->what & LOOK_MAPS)
		look->maps_result = read_maps(look, channel);
	return 0;
}

/* Cgroups come and go meanwhile, and a threaded one has no list of processes. */
static int add_members(struct look *look, int parent_fd, const char *name, int depth)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	_cleanup_(closedirp) DIR *dir = open_listing(parent_fd, name);
	int r = dir ? read_file_at(dirfd(dir), "cgroup.procs", 64 * MIB, &text) : -errno;
	if (r < 0 || !dir)
		return r == -ENOENT || r == -ENODEV || r == -EOPNOTSUPP ? 0 : r;

	for (struct cursor pids = cursor_over(text.data, text.size); r == 0 && !pids.failed;) {
		uint32_t pid = (uint32_t)procfs_number(&pids, 10);

		if (pid) /* Else it is outside the PID namespace. */
			r = array_push(&look->tasks, (struct seen_task){ .id = pid });
	}
	for (const struct dirent *entry; r == 0 && (entry = next_entry(dir));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0 && depth < CGROUP_DEPTH_MAX)
			r = add_members(look, dirfd(dir), entry->d_name, depth + 1);
	return r;
}

static int list_processes(struct look *look, struct broker_channel *channel)
{
	int r = look->cgroup_fd >= 0 ? add_members(look, look->cgroup_fd, ".", 0)
				     : add_listed(look, channel);
	size_t n = 0;

	sort_tasks(look);
	if (r < 0 || !(look->what & LOOK_LIST_YOUNG))
		return r;
	for (size_t i = 0; i < look->tasks.n; i++) {
		struct seen_task process = look->tasks.items[i];

		if (look_at_thread(channel, process.id, process.id, &process.stat) == 0 &&
		    process.stat.start >= look->started_after)
			look->tasks.items[n++] = process;
	}
	look->tasks.n = n;
	return 0;
}

void look_take(struct look *look, struct broker_channel *channel)
{
	look->since = clock_now();
	look->result = look->pid ? look_at_process(look, channel) : list_processes(look, channel);
	look->until = clock_now();
}
