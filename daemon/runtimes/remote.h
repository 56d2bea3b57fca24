/*
 * The checked way to read memory that is not ours: another process's, or a file's as it would be
 * loaded. Any byte may lie, and may change between two reads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A failed read sets @failed and yields zeros. A parser clears it, reads, and then checks once. */
struct remote {
	/* All of it or nothing. Returns 0, -ESRCH if the process has ended, or another errno. */
	int (*read)(void *context, uint64_t address, void *to, size_t size);
	void *context;
	bool failed;
	bool is_gone; /* It stays set. */
};

bool remote_read(struct remote *remote, uint64_t address, void *to, size_t size);

/* An integer of @size bytes, 1 to 8. */
uint64_t remote_number(struct remote *remote, uint64_t address, size_t size);

static inline uint64_t remote_word(struct remote *remote, uint64_t address)
{
	return remote_number(remote, address, sizeof(uint64_t));
}

/* A string that ends in a NUL. It fails if that does not fit. @to ends in a NUL even then. */
bool remote_string(struct remote *remote, uint64_t address, char *to, size_t capacity);
