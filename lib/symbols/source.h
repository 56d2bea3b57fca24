/*
 * Symbols on their way into an entry. A source is a table in an ELF file, or a list in memory;
 * either way the names stay in the file until they are written. So memory does not grow with an
 * object's size: a large table is read several times, for one stretch of addresses at a time.
 */
#pragma once

#include "symbols/elf-file.h"
#include "symbols/entry.h"

/* A longer table is left out, and a list is cut. */
#define TABLE_SYMBOLS_MAX (8 * MIB)
#define LISTED_SYMBOLS_MAX (512 * KIB)

/* Which of several names for the same bytes is shown, other things being equal. */
enum symbol_rank {
	RANK_GLOBAL,
	RANK_WEAK,
	RANK_LOCAL,
};

struct raw_symbol {
	uint64_t address;
	uint32_t size; /* Never 0. */
	uint32_t name; /* An offset in its source's strings. */
	uint8_t source, rank;
	bool is_data;
};

/* It starts zeroed. Its owner frees @listed. */
struct symbol_source {
	int fd;
	uint64_t strings_offset, strings_size;
	const char *suffix; /* For every name; may be NULL. */

	const struct elf_file *file;
	const struct elf_section *table; /* In @file; or NULL. */
	ARRAY(struct raw_symbol) listed;
};

void symbol_source_done(struct symbol_source *source);

/* Adds the symbols of all sources to @writer. Of nested ones, the inner names its bytes. */
int symbol_sources_write(const struct symbol_source *sources, size_t n,
			 struct entry_writer *writer);

/* These fill a zeroed source, or leave it empty if @file has no such thing. */
void symbol_source_from_table(const struct elf_file *file, uint32_t section_type,
			      struct symbol_source *source);
int symbol_source_from_plt(const struct elf_file *file, struct symbol_source *source);
int symbol_source_from_go(const struct elf_file *file, struct symbol_source *source);

typedef int (*symbol_visitor)(void *context, const struct raw_symbol *symbol);

/* In no particular order. Stops at a negative errno, and returns it. */
int symbol_source_visit(const struct symbol_source *source, symbol_visitor visit, void *context);
