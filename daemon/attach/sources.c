#include "attach/sources.h"

#include <assert.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "util/registers.h"

/* For the log, the store and the files being read. */
#define DESCRIPTORS_SPARED 96

size_t sources_max(const struct attach *attach)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	/* Each CPU has two rings, a sentinel and three outputs for BPF. */
	return saturating_sub(limit.rlim_cur, DESCRIPTORS_SPARED + 6 * attach->rings.cpus.n);
}

static uint64_t task_cpu_time(const struct source *source)
{
	uint64_t values[2]; /* Its count, and its losses. */

	return source->probe == PROBE_CLOCK && source->is_per_task && !source->closed_at &&
			       read(source->fd, values, sizeof(values)) == sizeof(values)
		       ? values[0]
		       : 0;
}

uint64_t attach_task_cpu_time(const struct attach *attach)
{
	uint64_t total = attach->closed_cpu_time;
	const struct source *source;

	IDMAP_FOREACH(&attach->sources, source)
		total += task_cpu_time(source);
	return total;
}

void source_close(struct attach *attach, struct source *source)
{
	if (source->closed_at)
		return;
	attach->closed_cpu_time += task_cpu_time(source);
	/* In this order, or a duplicate's records would be dropped while this one is already
	 * silent. */
	source->closed_at = clock_now();
	closep(&source->fd);
	assert(attach->n_open > 0);
	attach->n_open--;
}

static int open_source(struct attach *attach, enum probe probe, int tid, int cpu, id_list *ids)
{
	const struct ring *ring = rings_find(&attach->rings, cpu, probe_has_stack(probe));
	struct perf_event_attr attr =
		plan_attributes(&attach->plan, &attach->abilities, probe, ring->size);

	_cleanup_close_ int fd = broker_open_event(attach->channel, &attr, tid, cpu);
	if (fd < 0)
		return fd;

	_cleanup_free_ struct source *source = malloc(sizeof(*source));
	if (!source)
		return -ENOMEM;
	*source = (struct source){
		.sample_type = attr.sample_type,
		.period = attr.sample_period,
		.probe = probe,
		.n_registers = SAMPLE_REGISTER_COUNT,
		.is_per_task = tid > 0,
		.cpu = cpu,
		.generation = attach->generation,
	};
	if (ioctl(fd, PERF_EVENT_IOC_ID, &source->id) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return -errno;
	if ((ids && array_push(ids, source->id) < 0) ||
	    idmap_put(&attach->sources, source->id, source) < 0)
		return -ENOMEM;
	take_ptr(&source)->fd = take_fd(&fd);
	attach->n_open++;
	return 0;
}

int sources_open(struct attach *attach, uint32_t probes, int tid, int cpu, id_list *ids)
{
	int r = 0;

	for (enum probe probe = 0; r == 0 && probe < PROBE_COUNT; probe++)
		if (probes & PROBE_BIT(probe))
			r = open_source(attach, probe, tid, cpu, ids);
	return r;
}

/* An event on a task hangs up once that task and all that inherited from it are gone. */
void sources_close_orphans(struct attach *attach)
{
	struct source *source;

	IDMAP_FOREACH(&attach->sources, source) {
		struct pollfd state = { .fd = source->fd };

		if (!source->closed_at && poll(&state, 1, 0) > 0 && (state.revents & POLLHUP))
			source_close(attach, source);
	}
}

bool attach_count_losses(struct attach *attach, const struct ring *ring, uint64_t *ret)
{
	bool is_known = true;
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

void attach_forget(struct attach *attach, uint64_t time)
{
	id_list ids = { 0 };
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
