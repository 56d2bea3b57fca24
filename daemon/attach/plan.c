#include "attach/plan.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "sandbox/sandbox.h"
#include "unwind/unwind.h"

/* Each new thread inherits a copy of every event: 896 of them made creating one take 7.5 ms. */
#define INHERITED_EVENTS_MAX 128
#define TASK_EVENTS_MAX 2048

/* Mappings and faults can come far faster than the clock's samples. */
#define CALL_STACK_SIZE_MAX (8 * KIB)

struct perf_event_attr blank_attributes(void)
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

static void add_stack(struct perf_event_attr *attr, const struct plan *plan, enum probe probe)
{
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	/* Only a fault has an address, but the drain relies on one layout for all. */
	attr->sample_type |= PERF_SAMPLE_ADDR;
	attr->sample_regs_user = unwind_register_mask();
	attr->sample_stack_user = (uint32_t)plan->stack_size;
	/* Newer kernels refuse a user who leaves this open, even with exclude_kernel. */
	attr->exclude_callchain_kernel = attr->exclude_kernel;
	if (probe != PROBE_CLOCK) {
		attr->sample_stack_user = MIN(attr->sample_stack_user, CALL_STACK_SIZE_MAX);
		attr->exclude_callchain_kernel = 1;
	}
}

struct perf_event_attr plan_attributes(const struct plan *plan, const struct abilities *abilities,
				       enum probe probe)
{
	struct perf_event_attr attr = blank_attributes();

	attr.inherit = plan->per_task;
	attr.exclude_kernel = !abilities->kernel_mode;
	attr.read_format = abilities->counts_losses ? PERF_FORMAT_LOST : 0;
	if (probe_kinds[probe].tracepoint) {
		attr.type = PERF_TYPE_TRACEPOINT;
		attr.config = abilities->layouts[probe].id;
		attr.sample_period = 1;
		attr.sample_type |= abilities->layouts[probe].n_fields ? PERF_SAMPLE_RAW : 0;
	}
	if (probe_has_stack(probe))
		add_stack(&attr, plan, probe);

	switch (probe) {
	case PROBE_SIDE_BAND:
		attr.mmap = attr.mmap2 = attr.mmap_data = attr.task = attr.comm = attr.comm_exec =
			1;
		break;
	case PROBE_CLOCK:
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
		attr.sample_period = SECOND / plan->frequency;
		attr.exclude_idle = 1;
		break;
	case PROBE_FAULT:
		attr.config = PERF_COUNT_SW_PAGE_FAULTS;
		attr.sample_type |= abilities->page_sizes ? PERF_SAMPLE_DATA_PAGE_SIZE : 0;
		attr.sample_period = plan->fault_period;
		break;
	case PROBE_USER_FAULT:
	case PROBE_KERNEL_FAULT:
		attr.sample_period = plan->fault_period;
		break;
	default:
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
	_cleanup_close_ int fd = broker_open_event(channel, &attr, tid, cpu, NULL);

	return MIN(fd, 0);
}

int abilities_find(struct broker_channel *channel, struct abilities *ret, struct mmapd_error *err)
{
	struct perf_event_attr blank = blank_attributes(), attr = blank;
	int self = getpid();

	int r = try_event(channel, blank, self, -1);
	if (r < 0)
		return explain_refusal(r, "any process", err);

	*ret = (struct abilities){ 0 };
	ret->whole_cpus = try_event(channel, blank, BROKER_ALL_TASKS, sched_getcpu()) == 0;
	attr.exclude_kernel = 0;
	ret->kernel_mode = try_event(channel, attr, self, -1) == 0;
	attr = blank;
	attr.read_format = PERF_FORMAT_LOST;
	ret->counts_losses = try_event(channel, attr, self, -1) == 0;
	attr = blank;
	attr.sample_type |= PERF_SAMPLE_DATA_PAGE_SIZE;
	ret->page_sizes = try_event(channel, attr, self, -1) == 0;
	return 0;
}

static int find_layout(struct broker_channel *channel, enum probe probe, struct layout *ret)
{
	_cleanup_(buffer_done) struct buffer format = { 0 };
	int r = broker_read_tracepoint(channel, probe_kinds[probe].tracepoint, &format);

	return r < 0 ? r : layout_parse(probe, (const char *)format.data, format.size, ret);
}

static void find_tracepoints(struct broker_channel *channel, struct abilities *abilities)
{
	char *why = abilities->why_not_tracing;
	size_t size = sizeof(abilities->why_not_tracing);

	abilities->has_looked_for_tracepoints = true;
	for (enum probe probe = 0; probe < PROBE_COUNT && !why[0]; probe++) {
		const struct probe_kind *kind = &probe_kinds[probe];
		int r = kind->tracepoint ? find_layout(channel, probe, &abilities->layouts[probe])
					 : 0;

		if (r == -EACCES || r == -EPERM || (r < 0 && !abilities->whole_cpus))
			snprintf(why, size, "tracepoints are for root only; run as root to trace");
		else if (r < 0 && !kind->optional && !(PROBE_BIT(probe) & PROBES_FAULT_CODES))
			snprintf(
				why, size,
				"cannot use the tracepoint %s: %s; tracing needs Linux 5.11 or later, "
				"with CONFIG_FTRACE_SYSCALLS",
				kind->tracepoint, strerror(-r));
	}
	if (!why[0] && !(abilities->kernel_mode && abilities->whole_cpus))
		snprintf(why, size, "tracepoints need CAP_PERFMON; run as root to trace");
}

static uint32_t existing(const struct abilities *abilities, uint32_t probes)
{
	for (enum probe probe = 0; probe < PROBE_COUNT; probe++)
		if (!abilities->layouts[probe].id || abilities->why_not_tracing[0])
			probes &= ~PROBE_BIT(probe);
	return probes;
}

static uint32_t wanted_probes(const struct abilities *abilities, const struct plan *plan,
			      bool trace)
{
	uint32_t probes = PROBE_BIT(PROBE_SIDE_BAND);
	uint32_t fault_codes = existing(abilities, PROBES_FAULT_CODES);

	if (trace)
		probes |= existing(abilities, PROBES_UNMAPS);
	if (trace && plan->map_stacks_size)
		probes |= existing(abilities, PROBES_MAP_STACKS);
	if (plan->frequency)
		probes |= PROBE_BIT(PROBE_CLOCK);
	if (plan->fault_period)
		probes |= fault_codes ? fault_codes : PROBE_BIT(PROBE_FAULT);
	return probes;
}

static size_t events_per_task(uint32_t probes, struct demand demand)
{
	return (size_t)__builtin_popcount(probes) * demand.cpus;
}

static bool fits(const struct plan *plan, struct demand demand)
{
	return events_per_task(plan->probes, demand) * (plan->per_task ? demand.threads : 1) <=
	       demand.descriptors;
}

static bool choose_per_task(const struct abilities *abilities, const struct options *options,
			    uint32_t probes, struct demand demand)
{
	size_t each = events_per_task(probes, demand);

	if (options->target == TARGET_ALL || options->target == TARGET_CGROUP)
		return false;
	if (options->attach != OPTION_ATTACH_AUTO)
		return options->attach == OPTION_ATTACH_TASK;
	return !abilities->whole_cpus ||
	       (each <= INHERITED_EVENTS_MAX &&
		each * demand.threads <= MIN(TASK_EVENTS_MAX, demand.descriptors));
}

/* Does without tracing, and then without samples, where that was left to mmapd. */
static int cut_to_fit(const struct abilities *abilities, bool may_poll, struct demand demand,
		      struct plan *plan, struct mmapd_error *err)
{
	size_t needed =
		events_per_task(plan->probes, demand) * (plan->per_task ? demand.threads : 1);

	if (!fits(plan, demand) && plan_traces(plan) && may_poll) {
		plan->probes = wanted_probes(abilities, plan, false);
		snprintf(plan->why_polling, sizeof(plan->why_polling),
			 "tracing would take %zu descriptors; raise ulimit -n, or use --attach=cpu",
			 needed);
	}
	if (!fits(plan, demand)) {
		plan->frequency = 0;
		plan->probes &= ~PROBE_BIT(PROBE_CLOCK);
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

int plan_make(struct broker_channel *channel, struct abilities *abilities,
	      const struct options *options, const struct settings *settings, struct demand demand,
	      const struct plan *current, struct plan *ret, struct mmapd_error *err)
{
	bool trace = settings->unmaps != OPTION_UNMAPS_POLL;
	bool must_trace = settings->unmaps == OPTION_UNMAPS_TRACE || settings->map_stacks_size;
	struct plan plan = {
		.frequency = settings->frequency,
		.fault_period = settings->fault_period,
		.map_stacks_size = trace ? settings->map_stacks_size : 0,
		.stack_size = options->stack_size,
	};

	if ((trace || plan.fault_period) && !abilities->has_looked_for_tracepoints)
		find_tracepoints(channel, abilities);
	if (trace && abilities->why_not_tracing[0]) {
		if (must_trace)
			return error_set(err, EACCES, "%s needs tracing: %s",
					 plan.map_stacks_size ? "--map-stacks" : "--unmaps=trace",
					 abilities->why_not_tracing);
		memcpy(plan.why_polling, abilities->why_not_tracing, sizeof(plan.why_polling));
		trace = false;
	}
	plan.probes = wanted_probes(abilities, &plan, trace);
	plan.per_task = current ? current->per_task
				: choose_per_task(abilities, options, plan.probes, demand);
	if (!plan.per_task && !abilities->whole_cpus)
		return explain_refusal(-EACCES, "whole CPUs, for --all, --cgroup or --attach=cpu",
				       err);

	int r = cut_to_fit(abilities, !must_trace, demand, &plan, err);
	if (r == 0)
		*ret = plan;
	return r;
}

uint32_t plan_news(const struct plan *current, const struct plan *next)
{
	uint32_t kept = current->probes;

	if (current->frequency != next->frequency)
		kept &= ~PROBE_BIT(PROBE_CLOCK);
	if (current->fault_period != next->fault_period)
		kept &= ~(PROBE_BIT(PROBE_FAULT) | PROBES_FAULT_CODES);
	if (current->map_stacks_size != next->map_stacks_size)
		kept &= ~PROBE_BIT(PROBE_MMAP_STACK);
	return next->probes & ~kept;
}
