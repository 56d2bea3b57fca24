/* The processes that a signal ended, each counted once, in groups that have one signature. */
#pragma once

#include "fleet/host-coverage.h"

/* Of the distinct values in a group. */
#define CRASH_LIST_MAX 20

/* The texts lie in the server's reply. */
struct crash_group {
	uint64_t signature;
	uint64_t count, hosts, builds;
	uint64_t first_seen, last_seen;
	bool certain;
	struct cursor host_names, build_ids, comms; /* Each is at an array of strings. */
	uint64_t baseline_count;

	/* The rest is of the last one that was seen. */
	struct slice host, process, comm, cgroup, unit, namespace_name, pod, container_name,
		workload;
	uint32_t pid;
	struct slice cause, signal, reason, fault_signal, address, sender_comm, refused_by;
	uint32_t sender_pid;
	uint64_t peak_bytes, limit_bytes, refused_bytes;
	struct cursor labels, stack, stack_lines;
	uint32_t shown_from; /* As stack_first_shown() has it. */
};

/* It starts zeroed. */
struct crashes {
	struct buffer reply;
	ARRAY(struct crash_group) groups;
	uint64_t n_unknown; /* Processes that ended in a way that is not known. */
};

void crashes_done(struct crashes *crashes);

int crashes_fetch(struct fleet_query *query, const struct query_scope *scope, struct crashes *ret,
		  struct mmapd_error *err);
