/*
 * What each process gives up, for good. Capabilities belong to a thread, so call these
 * while there is only one. docs/security.md has the reasons.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Keeps only the capabilities that this host needs, and the system calls of its handlers. */
int sandbox_broker(bool attaches_probes, bool needs_admin, struct mmapd_error *err);

/* Keeps no capability, and can only fork. Returns 0 or a negative errno. */
int sandbox_launcher(void);

struct recorder_rights {
	int log_dir_fd;
	int metrics_dir_fd, cgroup_fd; /* Each may be -1. */
	pid_t command_pid;	       /* The one process that it may signal, or 0. */
	bool is_detached;
};

/* The first step for root, before the directories are used: see jail.h. They keep their numbers. */
void sandbox_detach_directories(struct recorder_rights *rights);

/* Keeps no capability, and no file outside those directories. Root becomes the owner of the log
 * directory. */
int sandbox_recorder(const struct recorder_rights *rights, struct mmapd_error *err);

/* Whether the calling thread has this CAP_* in effect. */
bool has_capability(int capability);

/* kernel.perf_event_paranoid, or the kernel's default if it cannot be read. */
int perf_paranoia(void);
