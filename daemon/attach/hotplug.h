/*
 * The events of each CPU, as CPUs come and go. One that goes offline loses its events for good,
 * and the kernel does not say so. One that is added to the machine has no rings yet.
 */
#pragma once

#include "attach/attach-state.h"

/* An event that counts time for as long as its CPU stays online. */
struct sentinel {
	int fd;
	uint64_t enabled;
};

static inline bool attach_watches_cpus(const struct attach *attach)
{
	return !attach->plan.per_task || attach->plan.hooks || attach->plan.samples_per_cpu;
}

/* Opens those of @probes that are per CPU, for an index into the CPUs. -ENODEV: it is offline. */
int attach_open_on_cpu(struct attach *attach, uint32_t probes, size_t index);

/*
 * Opens what is missing; @list_pids gives the processes being watched. Returns 1 if a CPU may have
 * run unwatched since *@ret_since, 0 or a negative errno. There may be more rings afterwards.
 */
int attach_check_cpus(struct attach *attach, int (*list_pids)(void *context, pid_list *pids),
		      void *context, uint64_t *ret_since, struct mmapd_error *err);
