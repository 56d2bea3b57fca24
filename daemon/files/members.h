/*
 * ELF files that are mapped from inside another file, such as a library in an uncompressed zip. A
 * worker looks for the ELF header before the mapped code, and copies the member into memory. The
 * copy gets a file of its own in the cache, which is then read like any other.
 *
 * An answer holds for mappings that were made between the container's last change and the look.
 */
#pragma once

#include "base/hashset.h"
#include "files/file-cache.h"

/* Of all copies together. */
#define MEMBERS_SIZE_MAX (128 * MIB)

struct elf_member {
	struct file *file;
	uint64_t offset; /* In the container. */
};

/* It starts zeroed but for @cache, which it borrows. */
struct members {
	struct file_cache *cache;
	struct hashset searches;
	uint64_t size, swept_at;
};

void members_done(struct members *members);

/* As in struct code_source. It is lent until the next step. */
const struct elf_member *members_get(struct members *members, const struct process *process,
				     const struct mapping *mapping, bool *ret_pending);

/* Forgets what has not been asked for lately. */
void members_step(struct members *members);
