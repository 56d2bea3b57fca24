/*
 * Which events to open: what the options ask for, as far as the kernel and the limits allow.
 *
 * The kernel's abilities are probed once. From those, the settings and the number of threads,
 * plan_make() derives a plan without opening anything. Where something is lacking it gives up
 * detail, by polling or by taking no samples, and fails only for what was demanded or is essential.
 */
#pragma once

#include "broker/broker.h"
#include "decode/probe.h"
#include "util/settings.h"

/* What this kernel lets the broker do. */
struct abilities {
	bool whole_cpus, kernel_mode;
	struct hook_status hooks;
};

struct plan {
	bool per_task;
	/*
	 * A task's own event starts a fresh period at its birth, so a task that lives for less than
	 * one is never sampled. Where it is allowed, samples therefore come from events per CPU
	 * even so.
	 */
	bool samples_per_cpu;
	uint32_t probes;     /* PROBE_BIT()s of those that are opened as @per_task says. */
	uint32_t cpu_probes; /* And of those that are per CPU because of @samples_per_cpu. */
	uint32_t hooks;	     /* enum hook_group. Once HOOKS_TASKS is there, it stays. */
	uint32_t frequency;
	uint64_t fault_period, map_stacks_size, stack_size;
	bool no_children, follows_heap, reads_runtimes;
	char why_polling[256];
};

/* The size of the job. */
struct demand {
	size_t threads, cpus;
	size_t descriptors; /* That events may take. */
};

/* Fails if no event at all may be opened, or the kernel is too old. */
int abilities_find(struct broker_channel *channel, struct abilities *ret, struct mmapd_error *err);

/* With a @current plan, the kind of attachment stays. */
int plan_make(const struct abilities *abilities, const struct options *options,
	      const struct settings *settings, struct demand demand, const struct plan *current,
	      struct plan *ret, struct mmapd_error *err);

static inline bool plan_traces(const struct plan *plan)
{
	return plan->hooks & HOOKS_CHANGES;
}

static inline uint32_t plan_all_probes(const struct plan *plan)
{
	return plan->probes | plan->cpu_probes;
}

/* The probes of @next that @current lacks, or has with other parameters. */
uint32_t plan_added_probes(const struct plan *current, const struct plan *next);

static inline bool plan_records_alike(const struct plan *a, const struct plan *b)
{
	return a->hooks == b->hooks && a->frequency == b->frequency &&
	       a->fault_period == b->fault_period && a->map_stacks_size == b->map_stacks_size;
}

struct hook_plan plan_hooks(const struct plan *plan, enum target_kind target,
			    uint64_t mapping_ring_size, uint64_t sample_ring_size);

/* An event that is disabled and records nothing, but can share a ring with any other. */
struct perf_event_attr dummy_attributes(void);

struct perf_event_attr plan_attributes(const struct plan *plan, const struct abilities *abilities,
				       enum probe probe, uint64_t ring_size);

/* Describes why perf_event_open() gave @code for @what, with the remedy, and returns @code. */
int explain_refusal(int code, const char *what, struct mmapd_error *err);
