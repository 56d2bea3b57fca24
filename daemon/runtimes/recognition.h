/*
 * Finds out which mapped files are language runtimes. A worker looks at each large one once, as
 * soon as its first mapping is drained, and tells BPF about it. The result hangs on the file's
 * cache entry.
 */
#pragma once

#include "files/identity.h"
#include "runtimes/runtime.h"

/* Every runtime has more code than this, and most other files have less. */
#define RUNTIME_CODE_MIN MIB

struct runtime_file {
	enum language language;
	struct runtime_build build; /* Its loop is given as offsets in the file. */
	uint64_t header_address;    /* As linked. */
	uint64_t fingerprint;	    /* See image_fingerprint(). */
	bool is_program;
};

/* It starts zeroed but for the first three. */
struct recognition {
	struct file_cache *cache;
	unsigned languages; /* A bit for each that is to be read. */
	bool has_bpf;
	struct idmap requested; /* Unversioned files. */
	size_t n_jobs;
};

void recognition_done(struct recognition *recognition);

/* See objects_request(). */
int recognition_request(struct recognition *recognition, const struct mapped_file *mapped);

/* Lends what the file is. NULL if it is no runtime; *@ret_pending then says if that may change. */
const struct runtime_file *recognition_get(struct recognition *recognition,
					   struct file_entry *entry, bool *ret_pending);

/* BPF seems not to know it. That happens if a great many other runtimes have come since. */
void recognition_repeat(struct recognition *recognition, struct file_entry *entry);
