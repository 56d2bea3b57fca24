/* The files of a log directory. Whatever is not named here belongs to someone else. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/macro.h"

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

/* What a file of @size takes of the disk. The store has many that are smaller than a block. */
static inline uint64_t disk_use(uint64_t size)
{
	return align_up(size, 4 * KIB);
}

struct store_size {
	uint64_t bytes, disk_use;
};

/* Of the store's files; 0 without a store. */
int log_directory_store_size(const struct log_directory *directory, struct store_size *ret);

/* For the writer: lets readers see that it runs, until @directory is closed. */
void log_directory_announce_writer(const struct log_directory *directory);
bool log_directory_has_writer(const struct log_directory *directory);
