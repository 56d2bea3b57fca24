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

/* Takes over @fd, which may be a negative errno. Returns whether it is an ELF file. */
bool debug_file_open(int fd, struct debug_file *ret);

/*
 * Takes over @fd, which may be a negative errno. Returns whether it has a symbol table and belongs
 * to @file: by its build id or, if @file has none, by the checksum in .gnu_debuglink.
 */
bool debug_file_adopt(const struct elf_file *file, int fd, struct debug_file *ret);

enum wanted_file {
	WANT_DEBUG_FILE,
	WANT_EXECUTABLE,
};

/* The ways to files. Both return a descriptor or a negative errno. */
struct debug_finder {
	int (*open_path)(void *context, const char *path);
	/* For what is not on this machine. May be NULL. */
	int (*fetch)(void *context, enum wanted_file wanted, const uint8_t *build_id, size_t size);
	void *context;
};

/* The debug file for a build id: where a distribution keeps it, or else fetched. Unchecked. */
int debug_finder_open(const struct debug_finder *finder, const uint8_t *build_id, size_t size);

/* What stands around an object's directory, in the paths of its debug files. It ends in NULL. */
extern const struct debug_place {
	const char *before, *after;
} debug_places[];

/* Looks where GDB does, for the @file that is at the absolute @path. */
bool debug_file_find(const struct elf_file *file, const char *path,
		     const struct debug_finder *finder, struct debug_file *ret);

/* Unpacks the MiniDebugInfo of @file. Returns whether it has one. */
bool debug_file_unpack(const struct elf_file *file, struct debug_file *ret);
