/* The ways in which a user names a mapped file. */
#pragma once

#include "event/pool.h"

/*
 * Whether @name means the file with this @path, which has @size bytes: it is the path, its last
 * parts, or a shell pattern for either. " (deleted)" may be left out. @name is also taken as the
 * start of @build_id, which is hexadecimal and may be NULL, if it has at least 6 digits.
 */
bool name_means_path(const char *name, const char *path, size_t size, const char *build_id);

/* Likewise; and a SysV segment is also sysv:ID, or its key as ipcs(1) shows it. */
bool name_means_file(const char *name, const struct file *file);

/* Its inode is its id, which a memfd on the same device can have too. */
bool file_is_sysv_segment(const struct file *file);
