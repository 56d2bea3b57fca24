/*
 * Opens files that an observed process has chosen. Each is looked at through O_PATH first, so no
 * device or FIFO is ever opened. These return a descriptor or a negative errno.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

int files_open_mapped(int proc_fd, uint32_t tid, uint64_t start, uint64_t end);
int files_open_elf(int proc_fd, uint32_t tid, const char *path);
int files_open_jit_map(int proc_fd, uint32_t tid, uint32_t inner_pid);

/* These two return as readlink() and inotify_add_watch() do, but a negative errno for a failure. */
ssize_t files_read_mapped_path(int proc_fd, uint32_t tid, uint64_t start, uint64_t end, char *path,
			       size_t capacity);
int files_watch(int inotify_fd, int fd, uint32_t mask);

/* A directory below @mount_point, as an O_PATH descriptor. */
int files_find_cgroup(const char *mount_point, const char *path);
