/* How the simulated kernel writes records. Each takes a microsecond, on a CPU that it picks. */
#pragma once

#include "kernel.h"

/* Who is running. */
struct sim_caller {
	struct sim_kernel *kernel;
	struct sim_process *process;
	uint32_t tid;
};

void sim_write_line(struct sim_caller caller, struct region line);
void sim_write_exec(struct sim_caller caller);
void sim_write_fork(struct sim_caller caller, uint32_t pid, uint32_t tid);
void sim_write_exit(struct sim_caller caller);
void sim_write_status(struct sim_caller caller);

/* Only for a process that is enrolled. */
void sim_write_change(struct sim_caller caller, const struct raw_change *change);

/* A birth that does not fit is kept, as the program does. */
void sim_write_task(struct sim_caller caller, struct raw_task task, uint32_t cgroup);
