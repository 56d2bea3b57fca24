#include "attach/plan.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "sandbox/sandbox.h"
#include "util/registers.h"

/* Each new thread inherits a copy of every event: 896 of them made creating one take 7.5 ms. */
#define INHERITED_EVENTS_MAX 128
#define TASK_EVENTS_MAX 2048

/* Mappings and faults can come far faster than the clock's samples. */
#define CALL_STACK_SIZE_MAX (8 * KIB)

#define USUAL_STACK_SIZE (16 * KIB)

/* A ring should hold this many samples, and those of this fraction of a second. */
#define RING_SAMPLES_MIN 32
#define RING_TIME_DIVISOR 16

struct perf_event_attr dummy_attributes(void)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

/* perf takes room in the ring for the whole size, however little of it a stack fills. */
static uint64_t copied_size(const struct plan *plan, enum probe probe, uint64_t ring_size)
{
	if (probe == PROBE_BPF_PAGES)
		return sizeof(uint64_t);
	if (probe != PROBE_CLOCK)
		return MIN(plan->stack_size, CALL_STACK_SIZE_MAX);
	if (plan->stack_size != STACK_SIZE_AUTO)
		return plan->stack_size;
	if (plan->hooks) /* They send the rest. */
		return USUAL_STACK_SIZE;

	uint64_t room = ring_size / MAX(RING_SAMPLES_MIN, plan->frequency / RING_TIME_DIVISOR);
	return CLAMP(room, USUAL_STACK_SIZE, STACK_SIZE_MAX - 8) & ~UINT64_C(7);
}

static void add_stack(struct perf_event_attr *attr, const struct plan *plan, enum probe probe,
		      uint64_t ring_size)
{
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	/* Only a fault has an address, but the drain relies on one layout for all. */
	attr->sample_type |= PERF_SAMPLE_ADDR;
	attr->sample_regs_user = SAMPLE_REGISTERS;
	attr->sample_stack_user = (uint32_t)copied_size(plan, probe, ring_size);
	/* Newer kernels refuse a user who leaves this open, even with exclude_kernel. */
	attr->exclude_callchain_kernel = attr->exclude_kernel || probe != PROBE_CLOCK;
	attr->exclude_callchain_user = probe == PROBE_BPF_PAGES;
}

struct perf_event_attr plan_attributes(const struct plan *plan, const struct abilities *abilities,
				       enum probe probe, uint64_t ring_size)
{
	struct perf_event_attr attr = dummy_attributes();

	attr.inherit = plan->per_task && (plan->probes & PROBE_BIT(probe));
	attr.inherit_thread = attr.inherit && plan->no_children;
	attr.exclude_kernel = !abilities->kernel_mode;
	attr.read_format = PERF_FORMAT_LOST;
	if (probe_has_stack(probe))
		add_stack(&attr, plan, probe, ring_size);

	switch (probe) {
	case PROBE_SIDE_BAND:
		attr.mmap = attr.mmap2 = attr.mmap_data = attr.task = attr.comm = attr.comm_exec =
			1;
		break;
	case PROBE_CLOCK:
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
		attr.sample_period = SECOND / plan->frequency;
		attr.exclude_idle = 1;
		attr.ksymbol = abilities->kernel_mode;
		break;
	case PROBE_FAULT:
		attr.config = PERF_COUNT_SW_PAGE_FAULTS;
		attr.sample_type |= PERF_SAMPLE_DATA_PAGE_SIZE;
		attr.sample_period = plan->fault_period;
		break;
	default:
		attr.config = PERF_COUNT_SW_BPF_OUTPUT;
		attr.config1 = probe == PROBE_BPF_CHANGES  ? OUTPUT_CHANGES
			       : probe == PROBE_BPF_STACKS ? OUTPUT_STACKS
							   : OUTPUT_PAGES;
		attr.sample_type |= PERF_SAMPLE_RAW;
		attr.sample_period = 1;
		break;
	}
	return attr;
}

int explain_refusal(int code, const char *what, struct mmapd_error *err)
{
	int paranoid = perf_paranoia();

	if (code == -EMFILE || code == -ENFILE)
		return error_set(err, code,
				 "cannot watch %s: out of file descriptors; raise the limit with "
				 "ulimit -n or LimitNOFILE=, or use --attach=cpu as root",
				 what);
	if (code == -ENOSYS)
		return error_set(
			err, code,
			"cannot watch %s: perf_event_open is missing; use a kernel with "
			"CONFIG_PERF_EVENTS, and let a container's seccomp profile allow it",
			what);
	if (code != -EACCES && code != -EPERM)
		return error_set(err, code, "cannot watch %s: %m", what);
	if (paranoid >= 3)
		return error_set(err, code,
				 "cannot watch %s: kernel.perf_event_paranoid is %d, which admits "
				 "only CAP_SYS_ADMIN; run as root, or sysctl "
				 "kernel.perf_event_paranoid=2 to record your own processes",
				 what, paranoid);
	return error_set(err, code,
			 "cannot watch %s: %m; with kernel.perf_event_paranoid at %d, a user can "
			 "record their own processes only; run as root or with CAP_PERFMON",
			 what, paranoid);
}

static int try_event(struct broker_channel *channel, struct perf_event_attr attr, int tid, int cpu)
{
	_cleanup_close_ int fd = broker_open_event(channel, &attr, tid, cpu);

	return MIN(fd, 0);
}

/* By the newest feature that polling needs, not by version: distributions backport. */
static bool kernel_is_too_old(struct broker_channel *channel)
{
	struct perf_event_attr attr = dummy_attributes();

	attr.read_format = PERF_FORMAT_LOST;
	return try_event(channel, attr, getpid(), -1) == -EINVAL;
}

int abilities_find(struct broker_channel *channel, struct abilities *ret, struct mmapd_error *err)
{
	struct perf_event_attr dummy = dummy_attributes(), attr = dummy;
	int self = getpid();

	int r = try_event(channel, dummy, self, -1);
	if (r < 0)
		return explain_refusal(r, "any process", err);
	if (kernel_is_too_old(channel))
		return error_set(
			err, EOPNOTSUPP,
			"this kernel is too old: its perf events cannot count lost records; "
			"mmapd needs Linux 6.1 or later");

	*ret = (struct abilities){ 0 };
	ret->whole_cpus = try_event(channel, dummy, BROKER_ALL_TASKS, sched_getcpu()) == 0;
	attr.exclude_kernel = 0;
	ret->kernel_mode = try_event(channel, attr, self, -1) == 0;

	r = broker_describe_hooks(channel, &ret->hooks);
	if (r < 0)
		return error_set(err, r, "cannot ask the broker about BPF: %m");
	if (ret->hooks.groups && !(ret->whole_cpus && ret->kernel_mode))
		ret->hooks = (struct hook_status){
			.why_none = "perf events for whole CPUs are refused; run as root",
		};
	return 0;
}

static void choose_sources(const struct abilities *abilities, bool trace, struct plan *plan)
{
	plan->hooks = abilities->hooks.groups & (HOOKS_TASKS | (trace ? HOOKS_CHANGES : 0) |
						 (plan->map_stacks_size ? HOOKS_CALL_STACKS : 0) |
						 (plan->fault_period ? HOOKS_FAULTS : 0) |
						 (plan->reads_runtimes ? HOOKS_RUNTIMES : 0));

	uint32_t *samplers = plan->samples_per_cpu ? &plan->cpu_probes : &plan->probes;
	plan->probes = PROBE_BIT(PROBE_SIDE_BAND);
	if (plan->frequency)
		*samplers |= PROBE_BIT(PROBE_CLOCK);
	if (plan->fault_period && !(plan->hooks & HOOKS_FAULTS))
		*samplers |= PROBE_BIT(PROBE_FAULT);
}

static size_t events_per_task(uint32_t probes, struct demand demand)
{
	return (size_t)__builtin_popcount(probes) * demand.cpus;
}

static size_t descriptors_needed(const struct plan *plan, struct demand demand)
{
	return events_per_task(plan->probes, demand) * (plan->per_task ? demand.threads : 1) +
	       events_per_task(plan->cpu_probes, demand);
}

static bool fits(const struct plan *plan, struct demand demand)
{
	return descriptors_needed(plan, demand) <= demand.descriptors;
}

static bool choose_per_task(const struct abilities *abilities, const struct options *options,
			    struct demand demand)
{
	size_t each = events_per_task(PROBE_BIT(PROBE_SIDE_BAND), demand);

	if (options->target == TARGET_ALL || options->target == TARGET_CGROUP)
		return false;
	if (options->attach != OPTION_ATTACH_AUTO)
		return options->attach == OPTION_ATTACH_TASK;
	return !abilities->whole_cpus ||
	       (each <= INHERITED_EVENTS_MAX &&
		each * demand.threads <= MIN(TASK_EVENTS_MAX, demand.descriptors));
}

/* Does without samples, if that is what it takes. */
static int cut_to_fit(struct demand demand, struct plan *plan, struct mmapd_error *err)
{
	size_t needed = descriptors_needed(plan, demand);

	if (!fits(plan, demand)) {
		plan->frequency = 0;
		plan->probes &= ~PROBE_BIT(PROBE_CLOCK);
		plan->cpu_probes &= ~PROBE_BIT(PROBE_CLOCK);
	}
	if (fits(plan, demand))
		return 0;
	return error_set(
		err, EMFILE,
		"watching %zu threads on %zu CPUs takes %zu file descriptors, and the limit "
		"leaves %zu; raise it with ulimit -n or LimitNOFILE=%s",
		demand.threads, demand.cpus, needed, demand.descriptors,
		plan->per_task ? ", or use --attach=cpu as root" : "");
}

int plan_make(const struct abilities *abilities, const struct options *options,
	      const struct settings *settings, struct demand demand, const struct plan *current,
	      struct plan *ret, struct mmapd_error *err)
{
	bool trace = settings->unmaps != OPTION_UNMAPS_POLL;
	bool must_trace = settings->unmaps == OPTION_UNMAPS_TRACE || settings->map_stacks_size;
	struct plan plan = {
		.frequency = settings->frequency,
		.fault_period = settings->fault_period,
		.map_stacks_size = trace ? settings->map_stacks_size : 0,
		.stack_size = options->stack_size,
		.no_children = options->no_children,
		.follows_heap = settings->heap_period,
		.reads_runtimes = options->languages,
	};

	if (plan.follows_heap && !abilities->hooks.groups)
		return error_set(err, EACCES, "--heap needs BPF: %s", abilities->hooks.why_none);
	if (plan.follows_heap && abilities->hooks.why_no_heap[0])
		return error_set(err, EOPNOTSUPP, "cannot use --heap: %s",
				 abilities->hooks.why_no_heap);
	if (trace && !abilities->hooks.groups) {
		if (must_trace)
			return error_set(err, EACCES, "%s needs BPF: %s",
					 plan.map_stacks_size ? "--map-stacks" : "--unmaps=trace",
					 abilities->hooks.why_none);
		memcpy(plan.why_polling, abilities->hooks.why_none, sizeof(plan.why_polling));
	}
	plan.per_task = current ? current->per_task : choose_per_task(abilities, options, demand);
	plan.samples_per_cpu =
		plan.per_task && abilities->whole_cpus && options->attach == OPTION_ATTACH_AUTO;
	choose_sources(abilities, trace, &plan);
	if (!plan.per_task && !abilities->whole_cpus)
		return explain_refusal(-EACCES, "whole CPUs, for --all, --cgroup or --attach=cpu",
				       err);

	int r = cut_to_fit(demand, &plan, err);
	if (r == 0)
		*ret = plan;
	return r;
}

uint32_t plan_added_probes(const struct plan *current, const struct plan *next)
{
	uint32_t kept = plan_all_probes(current);

	if (current->frequency != next->frequency)
		kept &= ~PROBE_BIT(PROBE_CLOCK);
	if (current->fault_period != next->fault_period)
		kept &= ~PROBE_BIT(PROBE_FAULT);
	return plan_all_probes(next) & ~kept;
}

struct hook_plan plan_hooks(const struct plan *plan, enum target_kind target,
			    uint64_t mapping_ring_size, uint64_t sample_ring_size)
{
	uint64_t page = (uint64_t)getpagesize();

	return (struct hook_plan){
		.groups = plan->hooks,
		.scope = target == TARGET_ALL	   ? SCOPE_ALL
			 : target == TARGET_CGROUP ? SCOPE_CGROUP
						   : SCOPE_LINEAGE,
		/* The length that an mmap asks for is rounded up to pages. */
		.call_stack_size = saturating_sub(align_up(plan->map_stacks_size, page), page - 1),
		.fault_period = plan->fault_period,
		.no_children = plan->no_children,
		/* A crash copies up to two stacks, and must not overflow the ring. */
		.crash_pages = mapping_ring_size / 4 / RAW_STACK_PAGE_SIZE,
		.copied_size = USUAL_STACK_SIZE,
		.sample_pages = plan->stack_size == STACK_SIZE_AUTO
					? sample_ring_size / 4 / RAW_STACK_PAGE_SIZE
					: 0,
	};
}
