/* Turns what the options name into things that exist, or says why not. */
#pragma once

#include "broker/broker.h"
#include "util/settings.h"

/* These return a descriptor of a directory, or a negative errno. */

/* @path is in the file system, or as in /proc/PID/cgroup. */
int open_cgroup(const char *path, struct mmapd_error *err);

/* Creates it if need be. */
int open_log_dir(const char *path, struct mmapd_error *err);

/* The one that is to hold @file. */
int open_metrics_dir(const char *file, struct mmapd_error *err);

/* Returns 0 if open_log_dir() would work. Creates nothing. */
int check_log_dir(const char *path, struct mmapd_error *err);

/* Replaces a thread by its process, and drops repeats. Fails for one that is gone or a zombie. */
int resolve_pids(struct broker *broker, struct options *options, struct mmapd_error *err);

/* The number after "@field:" in a task's status file, or 0. */
uint64_t status_number(struct buffer *status, const char *field);
