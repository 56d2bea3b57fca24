/*
 * One reading of /proc: of a process, or of the list of processes. It can block, so proc-readers.h
 * has threads do it.
 *
 * A snapshot is not atomic: the process runs on, and each fact in it was true at some time between
 * @since and @until. The caller fills in the request, and must then leave the struct alone until it
 * comes back.
 */
#pragma once

#include "base/array.h"
#include "broker/broker.h"
#include "decode/procfs.h"
#include "decode/region-list.h"
#include "util/work-queue.h"

enum {
	/* With a pid. Its stat file is always read. */
	READ_MAPS = 1,
	READ_THREADS = 2,
	READ_CGROUP = 4,
	READ_INNER_PID = 8,
	READ_SHARER = 16, /* Whether it uses the address space of @sharer, or else its parent's. */
	READ_USAGE = 32,
	READ_LIMITS = 64, /* Only together with READ_USAGE. */
	READ_EVERYTHING = 127,
	/* Without one. */
	READ_LIST = 128,
	READ_LIST_YOUNG = 256,	  /* Those that started after @started_after, with their parents. */
	READ_LIST_ENROLLED = 512, /* Those that the BPF programs count as descendants. */
};

struct seen_task {
	uint32_t id;
	int result; /* -ESRCH: it is gone. */
	struct task_stat stat;
};

struct proc_snapshot {
	struct work work; /* Also links the list of finished ones. */
	uint32_t pid, sharer;
	unsigned what;
	uint64_t started_after;
	int cgroup_fd;		       /* A list covers this subtree, unless it is -1. */
	ARRAY(struct seen_task) tasks; /* Threads, which the asker may suggest; or processes. */

	uint64_t since, until; /* When it was read. */
	int result; /* -ESRCH: the process is gone. -EAGAIN: it was in an exec or exit. */
	int maps_result, cgroup_result;
	struct task_stat stat; /* Its main thread's, with the CPU time of all. */
	uint32_t live_tid;
	struct region_list maps;
	struct buffer cgroup;
	uint32_t inner_pid;
	struct event_usage usage; /* Zeroed if it was not read. */
	struct event_limits limits;
	bool has_limits;
	bool shares_memory, has_own_memory; /* Neither, if that is unknown. */
};

static inline struct proc_snapshot *proc_snapshot_next(const struct proc_snapshot *snapshot)
{
	return (struct proc_snapshot *)snapshot->work.next;
}

void proc_snapshot_take(struct proc_snapshot *snapshot, struct broker_channel *channel);

/* Frees what @snapshot holds. */
void proc_snapshot_done(struct proc_snapshot *snapshot);

/* Reads one thread's stat file, or the process's if @tid is 0. Returns 0, -ESRCH or another
 * negative errno. */
int proc_read_stat(struct broker_channel *channel, uint32_t pid, uint32_t tid,
		   struct task_stat *ret);
