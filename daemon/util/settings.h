/* What the command line and the configuration file ask for, with the defaults filled in. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "log/limits.h"

#define STACK_SIZE_MAX (64 * KIB)
#define STACK_SIZE_AUTO UINT64_MAX

enum target_kind {
	TARGET_NONE,
	TARGET_PIDS,
	TARGET_COMMAND,
	TARGET_CGROUP,
	TARGET_ALL,
};

enum unmaps_option {
	OPTION_UNMAPS_AUTO,
	OPTION_UNMAPS_TRACE,
	OPTION_UNMAPS_POLL,
};

enum attach_option {
	OPTION_ATTACH_AUTO,
	OPTION_ATTACH_TASK,
	OPTION_ATTACH_CPU,
};

/* The part that a reload can change. */
struct settings {
	uint32_t frequency;
	enum unmaps_option unmaps;
	uint64_t map_stacks_size; /* 0 for off, 1 for every mapping. */
	uint64_t fault_period;	  /* 0 for off. */
	uint64_t heap_period;	  /* 0 for off. */
	double heap_cost;	  /* The share of a process's CPU time allowed; 0 for no limit. */
	double budget_cores;	  /* The CPU time allowed in each second; 0 for no limit. */
	struct log_limits limits;
};

struct options {
	enum target_kind target;
	ARRAY(uint32_t) pids;
	uint64_t pids_digest; /* Of the list as it was given, before threads became processes. */
	char **command;	      /* Borrowed from argv. */
	char *cgroup, *log_dir, *config_file, *metrics_file;
	char *host, *kubelet_root;
	enum attach_option attach;
	uint64_t duration;    /* 0 for no end. */
	uint64_t stack_size;  /* A multiple of 8, below 64K; or STACK_SIZE_AUTO. */
	uint64_t buffer_size; /* A power of two of pages; 0 to choose by the number of CPUs. */
	unsigned languages;   /* A bit for each whose frames are read. */
	bool no_children, no_data, check, quiet, help, version;
	struct settings settings;
};
