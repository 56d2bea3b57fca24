/*
 * The perf.data format: one cpu-clock event, whose samples have call chains. Where the output
 * cannot seek, it takes the form that perf uses for pipes, which has no index.
 */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "model/space.h"

/* Set @file. Writing goes on quietly after a failure, which perf_file_finish() reports. */
struct perf_file {
	FILE *file;
	int error;
	bool seekable, has_kernel_frames;
	uint32_t frequency;
	uint64_t data_size, round_start;
	struct buffer record, build_ids;
};

/* Whom a record is about, and when. It is also how each but a sample ends. */
struct perf_stamp {
	uint32_t pid, tid;
	uint64_t time;
};

void perf_file_start(struct perf_file *out, uint32_t frequency, bool has_kernel_frames);

/* Returns 0 or a negative errno, and frees what @out holds. */
int perf_file_finish(struct perf_file *out, const struct recording *recording);

/* Records must come in the order of time. */
void perf_file_fork(struct perf_file *out, struct perf_stamp stamp, uint32_t parent_pid,
		    uint32_t parent_tid, bool inherits_mappings);
void perf_file_exit(struct perf_file *out, struct perf_stamp stamp, uint32_t parent_pid);
void perf_file_comm(struct perf_file *out, struct perf_stamp stamp, const char *comm, bool is_exec);
void perf_file_lost(struct perf_file *out, struct perf_stamp stamp, uint64_t count);
void perf_file_mapping(struct perf_file *out, struct perf_stamp stamp,
		       const struct mapping *mapping, const char *path);

/* @addresses are leaf first, and the first @n_kernel of them the kernel's. */
void perf_file_sample(struct perf_file *out, struct perf_stamp stamp, uint64_t period,
		      const uint64_t *addresses, size_t n, size_t n_kernel);

/* Tells where the kernel's _text is, so that perf names its frames. */
void perf_file_kernel(struct perf_file *out, uint64_t text, const struct object *object);

/* Lists a binary in the header, where `perf archive` and hotspot look. */
void perf_file_build_id(struct perf_file *out, const char *path, const struct object *object);
