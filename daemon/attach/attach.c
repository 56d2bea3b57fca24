#include "attach/attach.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "unwind/unwind.h"

/* A process that starts threads all the time never gives the same list twice. */
#define LISTINGS_MAX 32
/* From inheriting events to the FORK record. */
#define BIRTH_TIME_MAX (20 * MSEC)
/* For the log, the store, the files being read and the rings themselves. */
#define DESCRIPTORS_SPARED 96

/* An event that counts time for as long as its CPU stays online. */
struct sentinel {
	int fd;
	uint64_t enabled;
};

static void close_source(struct attach *attach, struct source *source)
{
	if (source->closed_at)
		return;
	closep(&source->fd);
	source->closed_at = clock_now();
	attach->n_open--;
}

static int open_source(struct attach *attach, enum probe probe, int tid, int cpu)
{
	struct perf_event_attr attr = plan_attributes(&attach->plan, &attach->abilities, probe);
	const char *filter = probe_kinds[probe].filter;
	char size_filter[40];

	if (probe == PROBE_MMAP_STACK && attach->plan.map_stacks_size > (uint64_t)getpagesize()) {
		/* The length that is asked for is rounded up to pages. */
		snprintf(size_filter, sizeof(size_filter), "len > %" PRIu64,
			 align_up(attach->plan.map_stacks_size, (uint64_t)getpagesize()) -
				 (uint64_t)getpagesize());
		filter = size_filter;
	}
	_cleanup_close_ int fd = broker_open_event(attach->channel, &attr, tid, cpu, filter);
	if (fd < 0)
		return fd;

	_cleanup_free_ struct source *source = malloc(sizeof(*source));
	if (!source)
		return -ENOMEM;
	*source = (struct source){
		.sample_type = attr.sample_type,
		.period = attr.sample_period,
		.layout = attach->abilities.layouts[probe],
		.probe = probe,
		.n_registers = (uint8_t)__builtin_popcountll(unwind_register_mask()),
		.cpu = cpu,
		.generation = attach->generation,
	};
	const struct ring *ring = rings_find(&attach->rings, cpu, probe_has_stack(probe));
	if (ioctl(fd, PERF_EVENT_IOC_ID, &source->id) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return -errno;
	if (idmap_put(&attach->sources, source->id, source) < 0)
		return -ENOMEM;
	take_ptr(&source)->fd = take_fd(&fd);
	attach->n_open++;
	return 0;
}

static int open_probes(struct attach *attach, uint32_t probes, int tid, int cpu)
{
	int r = 0;

	for (enum probe probe = 0; r == 0 && probe < PROBE_COUNT; probe++)
		if (probes & PROBE_BIT(probe))
			r = open_source(attach, probe, tid, cpu);
	return r;
}

static int cover_thread(struct attach *attach, uint32_t probes, uint32_t tid)
{
	if (idmap_get(&attach->tasks, tid))
		return 1;

	int r = idmap_put_number(&attach->tasks, tid, 1);
	attach->may_have_twins |= attach->n_open > 0;
	for (size_t i = 0; r == 0 && i < attach->rings.cpus.n; i++)
		r = open_probes(attach, probes, (int)tid, attach->rings.cpus.items[i]);
	return r;
}

static int list_threads(const struct attach *attach, uint32_t pid, struct buffer *tids)
{
	tids->size = 0;
	return broker_list_tasks(attach->channel, pid, tids);
}

static int cover_process(struct attach *attach, uint32_t probes, uint32_t pid)
{
	_cleanup_(buffer_done) struct buffer listing = { 0 };
	bool has_any = false, has_news = true;

	for (int round = 0; has_news && round < LISTINGS_MAX; round++) {
		int r = list_threads(attach, pid, &listing);
		if (r < 0)
			return r == -ESRCH && has_any ? 0 : r;

		has_news = false;
		for (struct cursor tids = cursor_over(listing.data, listing.size);
		     cursor_left(&tids);) {
			r = cover_thread(attach, probes, cursor_u32(&tids));
			if (r < 0 && r != -ESRCH)
				return r;
			has_any |= r >= 0;
			has_news |= r <= 0;
		}
	}
	attach->racing_probes |= probes;
	attach->racing_until = clock_now() + BIRTH_TIME_MAX;
	return has_any ? 0 : -ESRCH;
}

/* An event on a task hangs up once that task and all that inherited from it are gone. */
static void close_orphans(struct attach *attach)
{
	struct source *source;

	IDMAP_FOREACH(&attach->sources, source) {
		struct pollfd state = { .fd = source->fd };

		if (!source->closed_at && poll(&state, 1, 0) > 0 && (state.revents & POLLHUP))
			close_source(attach, source);
	}
}

int attach_thread(struct attach *attach, uint32_t tid)
{
	return cover_thread(attach, attach->plan.probes & attach->racing_probes, tid);
}

int attach_process(struct attach *attach, uint32_t pid)
{
	close_orphans(attach);
	idmap_done(&attach->tasks);
	return cover_process(attach, attach->plan.probes, pid);
}

/* Returns -ENODEV if the CPU is offline. */
static int cover_cpu(struct attach *attach, uint32_t probes, size_t index)
{
	struct sentinel *sentinel = &attach->sentinels[index];
	int cpu = attach->rings.cpus.items[index];
	bool is_cgroup = attach->options->target == TARGET_CGROUP;

	if (sentinel->fd < 0) {
		struct perf_event_attr attr = blank_attributes();

		attr.disabled = 0;
		attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
		int fd = broker_open_event(attach->channel, &attr, BROKER_ALL_TASKS, cpu, NULL);
		if (fd < 0)
			return fd;
		*sentinel = (struct sentinel){ .fd = fd };
	}
	return open_probes(attach, probes, is_cgroup ? BROKER_CGROUP_TASKS : BROKER_ALL_TASKS, cpu);
}

static int cover_all(struct attach *attach, uint32_t probes, const pid_list *pids, bool is_first,
		     struct mmapd_error *err)
{
	char what[32];

	idmap_done(&attach->tasks);
	for (size_t i = 0; probes && attach->plan.per_task && i < pids->n; i++) {
		int r = cover_process(attach, probes, pids->items[i]);

		snprintf(what, sizeof(what), "process %" PRIu32, pids->items[i]);
		if (r < 0 && (is_first || (r != -ESRCH && r != -EACCES)))
			return explain_refusal(r, what, err);
	}
	for (size_t i = 0; !attach->plan.per_task && i < attach->rings.cpus.n; i++) {
		int r = is_first || attach->sentinels[i].fd >= 0 ? cover_cpu(attach, probes, i) : 0;

		snprintf(what, sizeof(what), "CPU %d", attach->rings.cpus.items[i]);
		if (r < 0 && r != -ENODEV)
			return explain_refusal(r, what, err);
	}
	return 0;
}

static struct demand measure_demand(const struct attach *attach, const pid_list *pids)
{
	_cleanup_(buffer_done) struct buffer tids = { 0 };
	struct demand demand = { .cpus = attach->rings.cpus.n };
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	demand.descriptors = saturating_sub(limit.rlim_cur, DESCRIPTORS_SPARED + 3 * demand.cpus);
	for (size_t i = 0; i < pids->n; i++)
		if (list_threads(attach, pids->items[i], &tids) == 0)
			demand.threads += tids.size / sizeof(uint32_t);
	return demand;
}

int attach_open(struct attach *attach, const struct options *options,
		struct broker_channel *channel, const pid_list *pids, struct mmapd_error *err)
{
	attach->options = options;
	attach->channel = channel;

	int r = abilities_find(channel, &attach->abilities, err);
	if (r == 0)
		r = cpus_read("present", &attach->rings.cpus, err);
	if (r == 0)
		r = plan_make(channel, &attach->abilities, options, &options->settings,
			      measure_demand(attach, pids), NULL, &attach->plan, err);
	if (r == 0)
		r = rings_open(&attach->rings, channel, &attach->plan, options->buffer_size, err);
	if (r < 0)
		return r;

	attach->sentinels = calloc(attach->rings.cpus.n, sizeof(struct sentinel));
	if (!attach->sentinels)
		return error_no_memory(err);
	for (size_t i = 0; i < attach->rings.cpus.n; i++)
		attach->sentinels[i].fd = -1;
	r = cover_all(attach, attach->plan.probes, pids, true, err);
	attach->cpus_checked_at = clock_now();
	if (options->target == TARGET_COMMAND) /* It was held. */
		attach->racing_until = 0;
	return r;
}

void attach_done(struct attach *attach)
{
	struct source *source;

	IDMAP_FOREACH(&attach->sources, source)
		close_source(attach, source);
	for (size_t i = 0; attach->sentinels && i < attach->rings.cpus.n; i++)
		closep(&attach->sentinels[i].fd);
	free(attach->sentinels);
	idmap_free_values(&attach->sources);
	idmap_done(&attach->tasks);
	rings_done(&attach->rings);
	*attach = (struct attach){ 0 };
}

int attach_extend(struct attach *attach, const struct settings *settings, const pid_list *pids,
		  struct plan *ret_former, struct mmapd_error *err)
{
	static const pid_list none;
	struct demand demand = measure_demand(attach, attach->plan.per_task ? pids : &none);
	struct plan former = attach->plan;
	struct source *source;

	int r = plan_make(attach->channel, &attach->abilities, attach->options, settings, demand,
			  &former, &attach->plan, err);
	if (r < 0)
		return r;

	attach->generation++;
	r = cover_all(attach, plan_news(&former, &attach->plan), pids, false, err);
	if (r < 0) {
		IDMAP_FOREACH(&attach->sources, source)
			if (source->generation == attach->generation)
				close_source(attach, source);
		attach->plan = former;
		return r;
	}
	*ret_former = former;
	return 0;
}

void attach_retire(struct attach *attach, const struct plan *former)
{
	uint32_t kept = attach->plan.probes & ~plan_news(former, &attach->plan);
	struct source *source;

	IDMAP_FOREACH(&attach->sources, source)
		if (source->generation != attach->generation && !(kept & PROBE_BIT(source->probe)))
			close_source(attach, source);
}

bool attach_count_losses(struct attach *attach, const struct ring *ring, uint64_t *ret)
{
	bool is_known = attach->abilities.counts_losses;
	struct source *source;

	*ret = 0;
	IDMAP_FOREACH(&attach->sources, source) {
		uint64_t values[2]; /* Its count, and its losses. */

		if (source->cpu != ring->cpu ||
		    probe_has_stack(source->probe) != ring->holds_samples)
			continue;
		if (source->closed_at ||
		    read(source->fd, values, sizeof(values)) != sizeof(values)) {
			is_known = false;
			continue;
		}
		*ret += values[1] - source->lost;
		source->lost = values[1];
	}
	return is_known;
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
		if (source->cpu == attach->rings.cpus.items[index])
			close_source(attach, source);

	int r = cover_cpu(attach, attach->plan.probes, index);
	return r == -ENODEV ? 0 : r < 0 ? r : 1;
}

static int refuse_added_cpus(const struct attach *attach, struct mmapd_error *err)
{
	cpu_list online = { 0 };
	int r = 0;

	if (attach->rings.cpus.n >= (size_t)sysconf(_SC_NPROCESSORS_CONF))
		return 0;
	r = cpus_read("online", &online, err);
	for (size_t i = 0; r == 0 && i < online.n; i++)
		if (!rings_find(&attach->rings, online.items[i], false))
			r = error_set(err, ENODEV,
				      "CPU %d was added; start mmapd again to record it",
				      online.items[i]);
	free(online.items);
	return r;
}

int attach_check_cpus(struct attach *attach, uint64_t *ret_since, struct mmapd_error *err)
{
	uint64_t now = clock_now();
	int any_back = 0;

	for (size_t i = 0; !attach->plan.per_task && i < attach->rings.cpus.n; i++) {
		if (sentinel_runs(&attach->sentinels[i], now - attach->cpus_checked_at))
			continue;

		int r = revive_cpu(attach, i);
		if (r < 0)
			return explain_refusal(r, "a CPU that came back", err);
		any_back |= r;
	}
	*ret_since = attach->cpus_checked_at;
	attach->cpus_checked_at = now;

	int r = refuse_added_cpus(attach, err);
	return r < 0 ? r : any_back;
}

void attach_forget(struct attach *attach, uint64_t time)
{
	ARRAY(uint64_t) ids = { 0 };
	struct source *source;

	if (attach->n_open == attach->sources.n)
		return;
	IDMAP_FOREACH(&attach->sources, source)
		if (source->closed_at && source->closed_at < time &&
		    array_push(&ids, source->id) < 0)
			break;
	for (size_t i = 0; i < ids.n; i++)
		free(idmap_remove(&attach->sources, ids.items[i]));
	free(ids.items);
}
