/*
 * A simulated kernel, for the tracker. A few processes with tiny address spaces make random calls.
 * It writes the records that Linux and the BPF programs would, as bytes, and answers for /proc.
 *
 * What it gets wrong on purpose is in struct faults. The live tests hold the real kernel to what
 * this one assumes.
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "track/services.h"

#define SIM_PAGE_SIZE UINT64_C(4096)
#define SIM_PAGES 48
#define SIM_BASE UINT64_C(0x100000000)
#define SIM_CPUS 3
#define SIM_THREADS 2
#define SIM_TICK (10 * MSEC)

/* So few that they are used again all the time. */
#define SIM_FIRST_PID 100
#define SIM_PIDS 6

struct sim_page {
	bool mapped, dontfork;
	uint8_t perms;
	uint8_t inode;	 /* 0 for anonymous memory. */
	uint16_t offset; /* In pages. */
};

struct sim_space {
	struct sim_page pages[SIM_PAGES];
};

struct sim_process {
	bool alive, enrolled;
	bool owes_record; /* A record was withheld, and its next call will change nothing. */
	uint32_t pid, ppid, cgroup;
	uint64_t start, exec_count;
	struct sim_space space;
	/* Its last thread is in a fork, between the copy and the birth. */
	bool is_forking;
	struct sim_space copy;
	uint64_t pages_at_copy;
};

struct sim_faults {
	bool overflows;	   /* A ring drops its records for a while. */
	bool failed_reads; /* Of /proc. */
	unsigned
		withheld_munmaps; /* So many of the next ones get no record, and no loss is told. */
};

struct sim_ring {
	struct buffer unread;
	uint64_t full_since, full_until, lost;
};

/* A reading of /proc, which takes several steps. */
struct sim_reading {
	struct proc_snapshot *snapshot;
	uint64_t start, exec_count; /* Of the process, when it began. */
	size_t next_page;
};

struct sim_kernel {
	uint64_t random, now;
	struct sim_faults faults;
	bool reports_at_downgrade; /* As the fentry programs do. */
	struct sim_process processes[SIM_PIDS];
	struct sim_ring rings[SIM_CPUS];
	ARRAY(struct raw_task) lost_births;
	ARRAY(struct sim_reading) readings;
	struct proc_snapshot *first_finished, *last_finished;
};

/* The ids of the sources that its records name. */
#define SIM_SOURCE_ID(probe) ((uint64_t)(probe) + 1)

/* Starts with one process that is enrolled, SIM_FIRST_PID, and one that is not. Neither exits. */
void sim_kernel_init(struct sim_kernel *kernel, uint64_t seed);
void sim_kernel_done(struct sim_kernel *kernel);

/* Some thread of some process makes a call. No lock is held afterwards. */
void sim_make_call(struct sim_kernel *kernel);

/* Takes each reading of /proc a step further. */
void sim_advance_readings(struct sim_kernel *kernel);

/* Their context is the kernel. Its boot time is its monotonic time. */
extern const struct service_calls sim_service_calls;

static inline uint64_t sim_address(size_t page)
{
	return SIM_BASE + page * SIM_PAGE_SIZE;
}

static inline uint32_t sim_tid(const struct sim_process *process, unsigned thread)
{
	return process->pid + 1000 * thread;
}

/* The line of /proc/PID/maps that holds @page, which is mapped. */
struct region sim_line(const struct sim_space *space, size_t page);

static inline size_t sim_page_of(uint64_t address)
{
	return (address - SIM_BASE) / SIM_PAGE_SIZE;
}
