/*
 * Runs a parser of untrusted bytes in a process of its own. It can read the descriptors that it is
 * given, allocate up to a limit, and answer; nothing else. If it crashes, only the answer is lost.
 */
#pragma once

#include "base/buffer.h"

struct confinement {
	uint64_t memory; /* Beyond what the caller has. Mapped files do not count. */
	unsigned cpu_seconds;
	bool leaves_root; /* For a caller that may be root, and has not confined itself. */
	bool (*is_cancelled)(const void *context); /* May be NULL. */
	const void *context;
	uint64_t cpu_time; /* Each run adds what it took. */
};

struct confined_task {
	int (*run)(const void *context, struct buffer *answer); /* In the child. */
	const void *context;
	int fds[2]; /* Each may be -1. */
	size_t answer_size_max;
};

/* Appends the answer, which is as untrusted as the input. It is empty or cut short on failure. */
int confined_run(const struct confined_task *task, struct confinement *confinement,
		 struct buffer *answer);
