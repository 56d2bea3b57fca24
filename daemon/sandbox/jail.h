/*
 * User 0 owns most of the host's files, and needs no capability to read or write them. So a
 * recorder that root started gets an empty root directory, and keeps only descriptors of
 * directories from which ".." leads nowhere. Both steps take CAP_SYS_ADMIN.
 *
 * These return 0 or a negative errno.
 */
#pragma once

#include <stdbool.h>

/* Replaces @dir_fd by the root of a copy of its mount. Call it before the descriptor is locked. */
int jail_detach_directory(int dir_fd, bool read_only);

/* The new root holds nothing but $NOTIFY_SOCKET, if that is a path. */
int jail_enter(void);

/* Returns a new file system that is attached nowhere. It goes with its descriptor. */
int mount_nowhere(const char *type);
