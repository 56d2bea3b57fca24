/*
 * The part of --heap that opens files and attaches probes. Its jobs share one lane of the file
 * workers, so they run in order, and what they share needs no lock.
 */
#pragma once

#include "files/identity.h"
#include "heap/allocators.h"

#define PROBED_FILES_MAX 8

/* A file that has been searched for malloc. */
struct allocator {
	int fd; /* -1 if it has none. */
	struct heap_sites *sites;
};

/* The probes of one process. */
struct probe_set {
	uint32_t pid;
	uint16_t follower;
	uint64_t period;
	size_t n_files;
	const struct allocator *files[PROBED_FILES_MAX];
};

/* It starts zeroed. */
struct attacher {
	struct idmap allocators; /* By a hash of their inode and its last change. */
	struct probe_costs costs;
};

void attacher_done(struct attacher *attacher);

/* These add to @set what it lacks, and return 0 or a negative errno. */
int attacher_probe_mapping(struct attacher *attacher, const struct worker *worker,
			   const struct file_locator *locator, struct probe_set *set);
int attacher_probe_like(const struct worker *worker, const struct probe_set *parent,
			struct probe_set *set);
int attacher_probe_command(struct attacher *attacher, const struct worker *worker,
			   char *const *argv, const char *directory, struct probe_set *set);
