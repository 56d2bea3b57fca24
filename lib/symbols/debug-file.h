/* Symbols that were moved out of an object: into a separate file, or into .gnu_debugdata. */
#pragma once

#include "symbols/elf-file.h"

/* A larger MiniDebugInfo is left out, since it is unpacked in memory. */
#define MINI_DEBUG_INFO_SIZE_MAX (16 * MIB)

/* An ELF file that owns its descriptor. It starts zeroed. */
struct debug_file {
	struct elf_file elf;
	bool is_open;
};

void debug_file_done(struct debug_file *debug);

/*
 * Takes over @fd, which may be a negative errno. Returns whether it has a symbol table and belongs
 * to @file: by its build id or, if @file has none, by the checksum in .gnu_debuglink.
 */
bool debug_file_adopt(const struct elf_file *file, int fd, struct debug_file *ret);

/* Appends where a distribution keeps the debug file for a build id. */
void debug_file_put_path(struct buffer *path, const uint8_t *build_id, size_t size);

/* Returns a descriptor or a negative errno. */
typedef int (*path_opener)(void *context, const char *path);

/* Looks where GDB does, for the @file that is at the absolute @path. */
bool debug_file_find(const struct elf_file *file, const char *path, path_opener open_path,
		     void *context, struct debug_file *ret);

/* Unpacks the MiniDebugInfo of @file. Returns whether it has one. */
bool debug_file_unpack(const struct elf_file *file, struct debug_file *ret);
