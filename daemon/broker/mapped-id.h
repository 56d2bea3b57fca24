/*
 * On overlayfs and btrfs, stat() gives another device than the kernel names for a mapping. From
 * about Linux 6.8 until a fix in 6.18, /proc and MMAP2 records also differ from each other on
 * overlayfs. So the only sure way to learn what a file is called is to map it, and to ask both.
 */
#pragma once

#include "broker/common.h"

/* Returns 1 if either would give @id for a mapping of @fd, 0, or a negative errno. */
int file_maps_as(int proc_fd, int fd, struct mapped_id id);
