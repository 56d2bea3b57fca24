/* Whole reads and writes. All return 0 or a negative errno, unless they say otherwise. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/cleanup.h"

int write_all(int fd, const void *data, size_t size);

/* Returns how much was read, which is less than @size only at the end of the file. */
ssize_t pread_all(int fd, void *data, size_t size, uint64_t offset);

/* Appends the rest of @fd to @buffer. -EFBIG if that is more than @limit bytes. */
int read_to_end(int fd, size_t limit, struct buffer *buffer);
int read_file_at(int dir_fd, const char *path, size_t limit, struct buffer *buffer);

/* Reads a file that holds one decimal number, as a sysctl does. */
int read_number(const char *path, int64_t *ret);

/* These two return NULL and set errno; at the end of a listing, to 0. */
DIR *open_listing(int at_fd, const char *path);
const struct dirent *next_entry(DIR *listing);
DEFINE_CLEANUP(DIR *, closedir)
