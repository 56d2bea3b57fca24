#pragma once

#include "event/pool.h"

/* A larger file is not read. */
#define CONTENT_SIZE_MAX (8 * GIB)

/* The hash in struct object, of @size bytes of @fd. -ESTALE: it has fewer. @is_cancelled may be
 * NULL. */
int content_hash_file(int fd, uint64_t size, bool (*is_cancelled)(const void *context),
		      const void *context, uint8_t hash[CONTENT_HASH_SIZE]);
