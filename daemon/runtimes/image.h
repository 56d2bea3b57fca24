/* The exported symbols of a 64-bit ELF file, found in memory as the dynamic loader finds them. */
#pragma once

#include "runtimes/remote.h"

struct image {
	struct remote *memory;
	uint64_t bias; /* What loading has added to each address. */
	uint64_t symbols, names, hash_table;
	bool has_gnu_hash;
};

/* A hash of the ELF header at @header, which tells one file from another. */
uint64_t image_fingerprint(struct remote *memory, uint64_t header);

/* @header is where the file's first byte is. False if it exports nothing. */
bool image_open(struct remote *memory, uint64_t header, struct image *ret);

/* The address of a symbol that it defines, or 0. @ret_size may be NULL. It keeps the memory's
 * @failed. */
uint64_t image_symbol(const struct image *image, const char *name, uint64_t *ret_size);
