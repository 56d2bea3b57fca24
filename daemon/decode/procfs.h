/*
 * Parsers for the text of /proc. They do no I/O. Names and paths in that text are chosen by the
 * observed process, so they may hold any byte, and malformed text is an error to return, never an
 * assertion.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "decode/region.h"
#include "event/event.h"

/*
 * Takes the next line off the text of a maps file. The name lies in that text or, where it holds a
 * line break, in @scratch. Returns 1, 0 at the end, -EBADMSG or -ENOMEM.
 */
int maps_next(struct cursor *text, struct buffer *scratch, struct region *ret);

struct task_stat {
	char comm[64];
	uint32_t ppid;
	uint64_t start;			 /* CLOCK_BOOTTIME, rounded down to a tick. */
	uint64_t user_time, system_time; /* Each rounded down to a tick. */
	char state;
	bool dead, exiting, kernel_thread;
	bool loaded; /* It has an address space, and exec has finished building that. */
};

/* Returns 0 or -EBADMSG. */
int stat_parse(const void *text, size_t size, struct task_stat *ret);

/* From a status file: the pid in the innermost namespace, or 0 if that is the reader's. */
uint32_t status_inner_pid(const void *text, size_t size);

/* From a cgroup file: the path in the unified hierarchy, or else in systemd's. May be empty. */
struct cursor cgroup_file_path(const void *text, size_t size);

/* From a cgroup file: the path for the memory controller, and whether that is one of cgroup v1. */
struct cursor cgroup_file_memory_path(const void *text, size_t size, bool *ret_is_v1);

/* From a status file. Zeroed for a task without an address space. */
struct event_usage status_usage(const void *text, size_t size);

/* The number on the first line that starts with @label. 0 if there is none, as for "unlimited". */
uint64_t labelled_number(const void *text, size_t size, const char *label);

/* Takes a number off @text, after any white space. Fails the cursor if there is none. */
uint64_t procfs_number(struct cursor *text, unsigned base);
