/* What the broker and its callers both need to know. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum broker_channel_id {
	BROKER_EVENTS,	  /* The recorder's main thread. */
	BROKER_PROC,	  /* The first of BROKER_PROC_CHANNELS readers of /proc. */
	BROKER_FILES = 3, /* The first of BROKER_FILE_CHANNELS readers of mapped files. */
	BROKER_PODS = 7,
	BROKER_CHANNEL_COUNT,
};

#define BROKER_PROC_CHANNELS (BROKER_FILES - BROKER_PROC)
#define BROKER_FILE_CHANNELS (BROKER_PODS - BROKER_FILES)

struct broker_setup {
	int cgroup_fd; /* --cgroup's directory, or -1. */
	bool wants_bpf, wants_heap;
	bool records_all;
	const char *config_file; /* May be NULL. */

	/*
	 * Runs in a child of the broker, or is NULL. Each packet on @socket is a struct
	 * reader_order, with the descriptors of a socket to the recorder and of a process's memory.
	 */
	void (*launch_readers)(int socket);
};

struct reader_order {
	uint64_t header; /* Where the runtime's file begins. */
	uint64_t fingerprint, language;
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
	PROC_SYSCALL,
	PROC_LIMITS,
	PROC_FILE_COUNT,
};

enum cgroup_file {
	CGROUP_MEMORY_LIMIT,
	CGROUP_MEMORY_STAT,
	CGROUP_V1_MEMORY_LIMIT,
	CGROUP_V1_MEMORY_STAT,
	CGROUP_FILE_COUNT,
};

enum pod_logs {
	POD_LOGS_PODS,
	POD_LOGS_CONTAINERS,
	POD_LOGS_COUNT,
};

/* The few files of the host that the recorder needs. It cannot reach any itself. */
enum host_file {
	HOST_KALLSYMS,
	HOST_MODULES,
	HOST_MAX_MAP_COUNT,
	HOST_CPUS_POSSIBLE,
	HOST_CPUS_PRESENT,
	HOST_CONFIG,
	HOST_FILE_COUNT,
};

/* A device and an inode, as the kernel gives them for a mapped file. */
struct mapped_id {
	uint32_t major, minor;
	uint64_t inode;
};
