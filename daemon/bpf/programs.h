/*
 * Loads the BPF programs that are built into mmapd, and attaches them. This runs in the broker.
 *
 * Only loading takes CAP_BPF. Nothing is pinned, so the programs end with the process. Every
 * function but the first may be called from any thread, and returns 0 or a negative errno.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "bpf/load.h"

struct programs;

/* Attaches nothing yet. @cgroup_fd is the directory for SCOPE_CGROUP, or -1. */
int programs_load(int cgroup_fd, struct programs **ret, struct mmapd_error *err);

void programs_describe(struct programs *programs, struct hook_status *ret);

/* Attaches the groups of @plan, and detaches the others. After a failure, any may be attached. */
int programs_follow(struct programs *programs, const struct hook_plan *plan);

const struct shared_maps *programs_shared_maps(const struct programs *programs);

/* Returns a descriptor of the BPF ring buffer that gets a record when a new runtime may be
 * starting. */
int programs_open_alarm(const struct programs *programs);

/* From now on, the frames of processes that have this file mapped are sent with their stacks. */
int programs_learn_runtime(struct programs *programs, int file_fd,
			   const struct raw_runtime *runtime);

/* Makes the BPF_OUTPUT event @event_fd the way out on @cpu. The kernel keeps it open. */
int programs_set_output(struct programs *programs, enum hook_output output, int cpu, int event_fd);

/* Attaches a program of samples.bpf.c to the sampling event @event_fd, if it has work to do. */
int programs_filter_samples(struct programs *programs, int event_fd, bool is_clock);

/* Gives what the kernel prints for @address with %pS. */
int programs_name_address(struct programs *programs, uint64_t address, char text[RAW_SYMBOL_SIZE]);

/* For SCOPE_LINEAGE. */
int programs_enrol(struct programs *programs, uint32_t pid, bool enrolled);
bool programs_is_enrolled(struct programs *programs, uint32_t pid);

/*
 * How many runs that could have reported a change or a task the kernel has skipped so far, less
 * those of the spares. It falls if a spare was late, or has repeated a run.
 */
int programs_count_lost_runs(struct programs *programs, int64_t *ret);

/* Takes the oldest birth for which a ring had no room. -ENOENT: there is none. */
int programs_take_lost_birth(struct programs *programs, struct raw_task *ret);
