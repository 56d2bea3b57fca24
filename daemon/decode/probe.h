/* The kinds of perf event that mmapd opens, and what it takes to read each one's records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum probe {
	PROBE_SIDE_BAND, /* MMAP2, COMM, FORK and EXIT. */
	PROBE_CLOCK,
	PROBE_FAULT, /* Where no BPF program counts faults. It cannot tell a write from a read. */
	PROBE_BPF_CHANGES,
	PROBE_BPF_STACKS,
	PROBE_BPF_PAGES, /* The part of a sampled stack that is beyond perf's own copy. */
	PROBE_COUNT,
};

#define PROBE_BIT(probe) (UINT32_C(1) << (probe))

/* The ways out for the BPF programs. Each CPU has all, however the other events are attached. */
#define PROBES_BPF \
	(PROBE_BIT(PROBE_BPF_CHANGES) | PROBE_BIT(PROBE_BPF_STACKS) | PROBE_BIT(PROBE_BPF_PAGES))

static inline bool probe_can_be_per_task(enum probe probe)
{
	return !(PROBE_BIT(probe) & PROBES_BPF);
}

/* Those that do go to the rings that are shed first. */
static inline bool probe_has_stack(enum probe probe)
{
	return probe != PROBE_SIDE_BAND && probe != PROBE_BPF_CHANGES;
}

/* One open event. Every record names its source, or that from which the task inherited it. */
struct source {
	uint64_t id, sample_type, period;
	uint8_t probe, n_registers;
	bool is_per_task;
	int fd, cpu;
	uint32_t generation;
	uint64_t lost;	    /* As last read. */
	uint64_t closed_at; /* 0 while it is open. */
};
