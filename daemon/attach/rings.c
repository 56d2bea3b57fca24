#include "attach/rings.h"

#include <sys/resource.h>

#include "base/format.h"

/* A sample can take 64K. */
#define SAMPLE_RING_MIN (128 * KIB)
#define MAPPING_RING_MIN (32 * KIB)

static void close_rings(struct rings *rings, size_t kept)
{
	for (; rings->n > kept; rings->n--) {
		ring_unmap(&rings->items[rings->n - 1]);
		closep(&rings->items[rings->n - 1].fd);
	}
}

void rings_done(struct rings *rings)
{
	close_rings(rings, 0);
	free(rings->items);
	free(rings->cpus.items);
	*rings = (struct rings){ 0 };
}

/* Returns 1 if too much memory is locked. */
static int open_ring(struct rings *rings, struct broker_channel *channel, int cpu, size_t size,
		     bool holds_samples, struct mmapd_error *err)
{
	struct perf_event_attr attr = dummy_attributes();

	attr.watermark = 1;
	attr.wakeup_watermark = (uint32_t)(size / 4);
	int fd = broker_open_event(channel, &attr, getpid(), cpu);
	if (fd < 0)
		return explain_refusal(fd, "a CPU", err);

	struct ring *ring = &rings->items[rings->n++];
	*ring = (struct ring){ .fd = fd, .cpu = cpu, .holds_samples = holds_samples };
	int r = ring_map(ring, size);
	if (r == -EPERM)
		return 1;
	if (r < 0)
		return error_set(err, r,
				 "cannot map a ring of %s: %m; choose a smaller --buffer-size",
				 format_size(size).text);
	return 0;
}

static int explain_locked_memory(const struct rings *rings, uint64_t size, bool was_given,
				 struct mmapd_error *err)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return error_set(
		err, EPERM,
		"cannot lock %s of memory for the rings of %zu CPUs: RLIMIT_MEMLOCK is %s, and "
		"kernel.perf_event_mlock_kb is used up; raise ulimit -l or LimitMEMLOCK=%s",
		format_size(size * rings->cpus.n).text, rings->cpus.n,
		format_size(limit.rlim_cur).text,
		was_given ? ", or choose a smaller --buffer-size" : "");
}

int rings_find_cpus(struct rings *rings, struct broker_channel *channel, struct mmapd_error *err)
{
	int r = cpus_read(channel, HOST_CPUS_POSSIBLE, &rings->cpus, err);

	rings->cpus_max = rings->cpus.n;
	if (r == 0)
		r = cpus_read(channel, HOST_CPUS_PRESENT, &rings->cpus, err);
	rings->cpus_max = MAX(rings->cpus_max, rings->cpus.n);
	return r;
}

/* Opens the rings that are missing. They get smaller until they fit, unless @is_given. */
static int open_missing(struct rings *rings, struct broker_channel *channel, uint64_t for_mappings,
			uint64_t for_samples, bool is_given, struct mmapd_error *err)
{
	for (size_t first = rings->n;;) {
		int r = 0;

		for (size_t i = first; r == 0 && i < 2 * rings->cpus.n; i++)
			r = open_ring(rings, channel, rings->cpus.items[i / 2],
				      i % 2 ? for_samples : for_mappings, i % 2, err);
		if (r <= 0)
			return r;
		close_rings(rings, first);

		bool may_halve_mappings =
			!is_given && for_mappings > MAX(MAPPING_RING_MIN, (uint64_t)getpagesize());
		if (for_samples > SAMPLE_RING_MIN && (for_samples >= for_mappings || is_given))
			for_samples /= 2;
		else if (may_halve_mappings)
			for_mappings /= 2;
		else
			return explain_locked_memory(rings, for_mappings + for_samples, is_given,
						     err);
	}
}

int rings_add_cpu(struct rings *rings, struct broker_channel *channel, int cpu,
		  struct mmapd_error *err)
{
	if (array_push(&rings->cpus, cpu) < 0)
		return error_no_memory(err);

	int r = open_missing(rings, channel, rings->items[0].size, rings->items[1].size, false,
			     err);
	rings->cpus.n -= r < 0;
	return r;
}

int rings_open(struct rings *rings, struct broker_channel *channel, const struct plan *plan,
	       uint64_t size, struct mmapd_error *err)
{
	size_t n_cpus = rings->cpus.n;
	uint64_t usual = n_cpus <= 8 ? 2 * MIB : n_cpus <= 32 ? MIB : MIB / 2;
	uint64_t for_mappings = size ? size : usual;
	uint64_t for_samples = MAX(for_mappings, SAMPLE_RING_MIN);

	/* These take a stack for every call, in bursts. */
	if (!size && (plan->map_stacks_size || plan->fault_period || plan->follows_heap))
		for_samples *= 8;
	rings->items = calloc(2 * rings->cpus_max, sizeof(struct ring));
	if (!rings->items)
		return error_no_memory(err);
	for (size_t i = 0; i < rings->cpus_max; i++)
		rings->items[2 * i + 1].holds_samples = true;
	return open_missing(rings, channel, for_mappings, for_samples, size, err);
}

const struct ring *rings_find(const struct rings *rings, int cpu, bool for_samples)
{
	for (size_t i = for_samples; i < rings->n; i += 2)
		if (rings->items[i].cpu == cpu)
			return &rings->items[i];
	return NULL;
}
