/* The files of a log directory. Whatever is not named here belongs to someone else. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#define STORE_DIRECTORY "store"
#define SEGMENT_DRAFT "next.mmapd.tmp" /* A segment, until its checkpoint is whole. */

struct log_directory {
	int fd;
	char *name; /* For messages. */
};

/* Opens @path, which is relative to @at_fd and which messages call @name. */
int log_directory_open(struct log_directory *directory, int at_fd, const char *path,
		       const char *name, struct mmapd_error *err);
void log_directory_done(struct log_directory *directory);

struct segment_name {
	char text[32];
};

struct segment_name segment_name(uint64_t sequence);

typedef ARRAY(uint64_t) sequence_list;

void sequence_list_done(sequence_list *list);

/* Replaces @list by the numbers of the files that are named like segments, in rising order. */
int log_directory_list(const struct log_directory *directory, sequence_list *list,
		       struct mmapd_error *err);

/* The size of the store's files, which is 0 without a store. */
int log_directory_store_size(const struct log_directory *directory, uint64_t *ret);
