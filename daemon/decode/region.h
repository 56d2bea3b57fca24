/* One line of /proc/PID/maps, whether it was read there or came as a record. */
#pragma once

#include "event/pool.h"

struct region {
	uint64_t start, end, offset, inode;
	uint32_t major, minor;
	const char *name; /* Without a NUL. Empty for anonymous memory. */
	uint32_t name_size;
	uint8_t perms;
};

static inline bool region_is_named(const struct region *region, const char *name)
{
	return region->name_size == __builtin_strlen(name) &&
	       __builtin_memcmp(region->name, name, region->name_size) == 0;
}

static inline bool region_is_file(const struct region *region)
{
	return region->major || region->minor || region->inode;
}
