/* The simulated kernel's /proc. A maps file is read a few lines at a time, while calls go on. */
#include "../synthetic/random.h"
#include "kernel.h"

static struct task_stat stat_of(const struct sim_process *process)
{
	return (struct task_stat){
		.comm = "sim",
		.ppid = process->ppid,
		.start = process->start / SIM_TICK * SIM_TICK,
		.loaded = true,
	};
}

static bool read_fails(struct sim_kernel *kernel)
{
	return kernel->faults.failed_reads && random_below(&kernel->random, 5) == 0;
}

static int read_list(struct sim_kernel *kernel, struct proc_snapshot *list)
{
	for (const struct sim_process *each = kernel->processes;
	     each < kernel->processes + SIM_PIDS; each++)
		if (each->alive && each->enrolled)
			array_push(&list->tasks, (struct seen_task){ each->pid, 0, stat_of(each) });
	return 0;
}

static int read_facts(struct sim_kernel *kernel, struct sim_reading *reading)
{
	struct proc_snapshot *snapshot = reading->snapshot;
	const struct sim_process *process = &kernel->processes[snapshot->pid - SIM_FIRST_PID];

	if (!process->alive)
		return -ESRCH;
	reading->start = process->start;
	reading->exec_count = process->exec_count;
	snapshot->stat = stat_of(process);
	snapshot->live_tid = process->pid;
	snapshot->tasks.n = 0;
	for (unsigned thread = 0; (snapshot->what & READ_THREADS) && thread < SIM_THREADS; thread++)
		array_push(&snapshot->tasks,
			   (struct seen_task){ sim_tid(process, thread), 0, snapshot->stat });
	if ((snapshot->what & READ_CGROUP) && read_fails(kernel))
		snapshot->cgroup_result = -EIO;
	else if (snapshot->what & READ_CGROUP)
		buffer_printf(&snapshot->cgroup, "0::/%c\n", 'a' + process->cgroup);
	return 0;
}

/* Returns whether it is over. */
static bool read_some_lines(struct sim_kernel *kernel, struct sim_reading *reading)
{
	struct proc_snapshot *snapshot = reading->snapshot;
	const struct sim_process *process = &kernel->processes[snapshot->pid - SIM_FIRST_PID];

	if (!process->alive || process->start != reading->start)
		snapshot->maps_result = -EAGAIN;
	else if (reading->next_page == 0 && read_fails(kernel))
		snapshot->maps_result = -EIO;
	/* An exec cuts the file short, with no error. */
	if (snapshot->maps_result < 0 || process->exec_count != reading->exec_count)
		return true;

	for (int lines = 0; lines < 4 && reading->next_page < SIM_PAGES;) {
		if (!process->space.pages[reading->next_page++].mapped)
			continue;

		struct region line = sim_line(&process->space, reading->next_page - 1);
		region_list_add(&snapshot->maps, &line);
		reading->next_page = sim_page_of(line.end);
		lines++;
	}
	return reading->next_page == SIM_PAGES;
}

static bool advance(struct sim_kernel *kernel, struct sim_reading *reading)
{
	struct proc_snapshot *snapshot = reading->snapshot;

	if (!snapshot->since) {
		snapshot->since = kernel->now += USEC;
		snapshot->result = read_fails(kernel) ? -EIO
				   : snapshot->pid    ? read_facts(kernel, reading)
						      : read_list(kernel, snapshot);
	}
	return snapshot->result < 0 || !(snapshot->what & READ_MAPS) ||
	       read_some_lines(kernel, reading);
}

void sim_advance_readings(struct sim_kernel *kernel)
{
	size_t n_left = 0;

	for (size_t i = 0; i < kernel->readings.n; i++) {
		struct sim_reading *reading = &kernel->readings.items[i];
		struct proc_snapshot *snapshot = reading->snapshot;

		if (random_below(&kernel->random, 3) == 0 || !advance(kernel, reading)) {
			kernel->readings.items[n_left++] = *reading;
			continue;
		}
		snapshot->until = kernel->now += USEC;
		if (kernel->first_finished)
			kernel->last_finished->work.next = &snapshot->work;
		else
			kernel->first_finished = snapshot;
		kernel->last_finished = snapshot;
	}
	kernel->readings.n = n_left;
}

static uint64_t now(void *kernel)
{
	return ((struct sim_kernel *)kernel)->now;
}

static void start_snapshot(void *kernel, struct proc_snapshot *snapshot, _unused_ bool urgent)
{
	array_push(&((struct sim_kernel *)kernel)->readings, (struct sim_reading){ snapshot });
}

static struct proc_snapshot *collect_snapshots(void *kernel)
{
	return take_ptr(&((struct sim_kernel *)kernel)->first_finished);
}

/* Finding out which content a file had takes a while, so that records have to wait. */
static enum identity_state identify_file(void *kernel, const struct file *file, uint64_t time,
					 uint64_t *ret_version)
{
	*ret_version = file->id.inode;
	return now(kernel) < time + (time % 997 == 0 ? 250 * MSEC : 0) ? IDENTITY_PENDING
								       : IDENTITY_KNOWN;
}

static int read_stat(_unused_ void *kernel, _unused_ uint32_t pid, _unused_ struct task_stat *ret)
{
	return -ESRCH;
}

/* It has no code, no samples and no earlier run, so the other services are never called. */
static int expect_child(_unused_ void *context, _unused_ uint32_t parent_pid, _unused_ uint32_t pid,
			_unused_ uint64_t time)
{
	return 0;
}

static int take_ksymbol(void *context _unused_, const struct record_ksymbol *symbol _unused_)
{
	return 0;
}

static bool needs_reader(void *context _unused_, uint32_t pid _unused_)
{
	return false;
}

static int tend_pods(_unused_ void *context)
{
	return 0;
}

const struct service_calls sim_service_calls = {
	.tend_pods = tend_pods,
	.take_ksymbol = take_ksymbol,
	.needs_reader = needs_reader,
	.now = now,
	.start_snapshot = start_snapshot,
	.collect_snapshots = collect_snapshots,
	.read_stat = read_stat,
	.identify_file = identify_file,
	.expect_child = expect_child,
};
