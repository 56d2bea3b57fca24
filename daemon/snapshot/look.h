/* One reading of /proc: of a process, or of the list of processes. It blocks, so threads do it. */
#pragma once

#include "base/array.h"
#include "broker/broker.h"
#include "decode/procfs.h"

enum {
	/* With a pid. Its stat file is always read. */
	LOOK_MAPS = 1,
	LOOK_THREADS = 2,
	LOOK_CGROUP = 4,
	LOOK_INNER_PID = 8,
	LOOK_FOR_SHARER =
		16, /* Whether it uses the address space of @sharer, or else its parent's. */
	LOOK_EVERYTHING = 31,
	/* Without one. */
	LOOK_LIST = 32,
	LOOK_LIST_YOUNG = 64, /* Those that started after @started_after, with their parents. */
};

struct seen_task {
	uint32_t id;
	int result; /* -ESRCH: it is gone. */
	struct task_stat stat;
};

struct look {
	struct look *next;
	uint32_t pid, sharer;
	unsigned what;
	uint64_t started_after;
	int cgroup_fd;		       /* A list covers this subtree, unless it is -1. */
	ARRAY(struct seen_task) tasks; /* Threads, which the asker may suggest; or processes. */

	uint64_t since, until; /* When it was read. */
	int result; /* -ESRCH: the process is gone. -EAGAIN: it was in an exec or exit. */
	int maps_result;
	struct task_stat stat; /* Its main thread's, with the memory of a live one. */
	uint32_t live_tid;
	struct buffer maps, cgroup;
	uint32_t inner_pid;
	bool shares_memory, has_own_memory; /* Neither, if that is unknown. */
};

void look_take(struct look *look, struct broker_channel *channel);

/* Frees what @look holds. */
void look_done(struct look *look);

/* Reads one thread's stat file. Returns 0, -ESRCH or another negative errno. */
int look_at_thread(struct broker_channel *channel, uint32_t pid, uint32_t tid,
		   struct task_stat *ret);
