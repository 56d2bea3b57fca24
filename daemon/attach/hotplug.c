#include "attach/hotplug.h"

#include "attach/pending-attach.h"
#include "attach/sources.h"

int attach_open_on_cpu(struct attach *attach, uint32_t probes, size_t index)
{
	struct sentinel *sentinel = &attach->sentinels[index];
	int cpu = attach->rings.cpus.items[index];
	bool is_cgroup = attach->options->target == TARGET_CGROUP;

	if (sentinel->fd < 0) {
		struct perf_event_attr attr = dummy_attributes();

		attr.disabled = 0;
		attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
		int fd = broker_open_event(attach->channel, &attr, BROKER_ALL_TASKS, cpu);
		if (fd < 0)
			return fd;
		*sentinel = (struct sentinel){ .fd = fd };
	}
	int r = sources_open(attach, probes & (PROBES_BPF | attach->plan.cpu_probes),
			     BROKER_ALL_TASKS, cpu, NULL);
	if (r < 0 || attach->plan.per_task)
		return r;
	return sources_open(attach, probes & ~PROBES_BPF,
			    is_cgroup ? BROKER_CGROUP_TASKS : BROKER_ALL_TASKS, cpu, NULL);
}

/* Without a stable TSC, the clock of events can stand still until the next tick. */
#define SENTINEL_WAIT_MAX (30 * MSEC)

static bool sentinel_runs(struct sentinel *sentinel, uint64_t elapsed)
{
	uint64_t first[2], second[2]; /* Its count, and the time. */
	uint64_t before = sentinel->enabled;

	if (sentinel->fd < 0 || read(sentinel->fd, first, sizeof(first)) != sizeof(first))
		return false;
	sentinel->enabled = first[1];
	/* Its clock is not ours, and can be coarse: either sign of life will do. */
	if (first[1] - before + MSEC >= elapsed)
		return true;
	for (uint64_t waited = 0; waited <= SENTINEL_WAIT_MAX; waited += MSEC) {
		if (read(sentinel->fd, second, sizeof(second)) != sizeof(second))
			return false;
		if (second[1] > first[1])
			return true;
		nanosleep(&(struct timespec){ .tv_nsec = MSEC }, NULL);
	}
	return false;
}

/* Returns 1 if the CPU is back. */
static int revive_cpu(struct attach *attach, size_t index)
{
	struct source *source;

	closep(&attach->sentinels[index].fd);
	IDMAP_FOREACH(&attach->sources, source)
		if (source->cpu == attach->rings.cpus.items[index] && !source->is_per_task)
			source_close(attach, source);

	int r = attach_open_on_cpu(
		attach, plan_all_probes(&attach->plan) | (attach->plan.hooks ? PROBES_BPF : 0),
		index);
	return r == -ENODEV ? 0 : r < 0 ? r : 1;
}

/* Returns 1 if there were any. */
static int add_new_cpus(struct attach *attach, struct mmapd_error *err)
{
	struct rings *rings = &attach->rings;
	size_t n_before = rings->cpus.n;
	cpu_list present = { 0 };

	if (rings->cpus.n == rings->cpus_max)
		return 0;
	int r = cpus_read(attach->channel, HOST_CPUS_PRESENT, &present, err);
	for (size_t i = 0; r == 0 && i < present.n && rings->cpus.n < rings->cpus_max; i++)
		if (!rings_find(rings, present.items[i], false))
			r = rings_add_cpu(rings, attach->channel, present.items[i], err);
	free(present.items);
	return r < 0 ? r : rings->cpus.n > n_before;
}

/* A task hands on its events for all CPUs together, so they are all opened anew. */
static int renew_task_events(struct attach *attach, const pid_list *pids)
{
	struct source *source;

	IDMAP_FOREACH(&attach->sources, source)
		if (source->is_per_task)
			source_close(attach, source);
	for (size_t i = 0; i < pids->n; i++) {
		int r = pending_attach_begin(attach, pids->items[i], attach->plan.probes, false);

		if (r == -EACCES)
			pending_attach_end(attach, pids->items[i]);
		else if (r < 0 && r != -ESRCH)
			return r;
	}
	return 0;
}

int attach_check_cpus(struct attach *attach, int (*list_pids)(void *context, pid_list *pids),
		      void *context, uint64_t *ret_since, struct mmapd_error *err)
{
	uint64_t now = clock_now(), elapsed = now - attach->cpus_checked_at;
	pid_list pids = { 0 };
	int r = 0;

	*ret_since = attach->cpus_checked_at;
	attach->cpus_checked_at = now;

	int any_new = add_new_cpus(attach, err);
	if (any_new < 0)
		return any_new;
	if (any_new && attach->plan.per_task)
		r = list_pids(context, &pids) ?: renew_task_events(attach, &pids);
	free(pids.items);

	for (size_t i = 0; r >= 0 && attach_watches_cpus(attach) && i < attach->rings.cpus.n; i++) {
		r = sentinel_runs(&attach->sentinels[i], elapsed) ? 0 : revive_cpu(attach, i);
		any_new |= r > 0;
	}
	return r < 0 ? explain_refusal(r, "a CPU that came online", err) : any_new;
}
