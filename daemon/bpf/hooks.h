/* What the recorder can ask of the BPF programs, and what it is told about them. */
#pragma once

#include <stdint.h>

#include "bpf/captures.h"

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

/* The programs are attached in these groups. */
enum hook_group {
	HOOKS_TASKS = 1,
	HOOKS_CHANGES = 2,
	HOOKS_CALL_STACKS = 4,
	HOOKS_FAULTS = 8,
	HOOKS_RUNTIMES = 16,
};

struct hook_plan {
	uint32_t groups;
	uint32_t scope;
	/* As in struct hook_settings. */
	uint64_t call_stack_size, fault_period, no_children, crash_pages, copied_size, sample_pages;
};

/* The programs' ways out. A BPF_OUTPUT event says in its config1 which it is to be. */
enum hook_output {
	OUTPUT_CHANGES,
	OUTPUT_STACKS,
	OUTPUT_PAGES,
	OUTPUT_COUNT,
};

#define HEAP_SITES_MAX 64

/* Probes in one file, for one process. Those that free come first. */
struct heap_sites {
	uint32_t n;
	uint64_t period;
	uint64_t offsets[HEAP_SITES_MAX];
	union heap_cookie cookies[HEAP_SITES_MAX];
};

/* How the release of the mmap lock is seen. */
enum lock_hook {
	LOCK_HOOK_TRACEPOINT,
	LOCK_HOOK_FENTRY,
	/* Before Linux 6.14, the kernel builds a cgroup path each time that this fires. */
	LOCK_HOOK_SLOW_TRACEPOINT,
};

struct hook_status {
	uint32_t groups; /* Those that are loaded. */
	uint32_t lock_hook;
	char why_none[256];    /* Cause and remedy. */
	char why_no_heap[256]; /* Likewise; empty if the probes of --heap are loaded. */
};
