/* What the broker and its callers both need to know. */
#pragma once

#include <stdbool.h>

enum broker_channel_id {
	BROKER_EVENTS,	  /* The recorder's main thread. */
	BROKER_PROC,	  /* The first of BROKER_PROC_CHANNELS readers of /proc. */
	BROKER_FILES = 3, /* The first of BROKER_FILE_CHANNELS readers of mapped files. */
	BROKER_CHANNEL_COUNT = 7,
};

#define BROKER_PROC_CHANNELS (BROKER_FILES - BROKER_PROC)
#define BROKER_FILE_CHANNELS (BROKER_CHANNEL_COUNT - BROKER_FILES)

struct broker_setup {
	int cgroup_fd; /* --cgroup's directory, or -1. */
	bool wants_bpf;
};

/* In place of a thread, for broker_open_event(). */
enum {
	BROKER_ALL_TASKS = -1,
	BROKER_CGROUP_TASKS = -2,
};

enum proc_file {
	PROC_MAPS,
	PROC_STAT,
	PROC_STATUS,
	PROC_CGROUP,
	PROC_FILE_COUNT,
};
