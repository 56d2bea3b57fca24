/*
 * Symbols on their way into an entry. A source is a table in an ELF file, or a list in memory;
 * either way the names stay in the file until they are written. So memory does not grow with an
 * object's size: a large table is read several times, for one stretch of addresses at a time.
 */
#pragma once

#include "symbols/ehframe.h"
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
	bool is_data : 1;
	bool is_indirect : 1;  /* Its address is that of a resolver. */
	bool is_unnamed : 1;   /* A function that only the unwind table knows. */
	bool has_no_size : 1;  /* @size reaches to the end of its section. */
	bool may_be_label : 1; /* It has neither a size nor a type, and is local. */
};

/* It starts zeroed. Its owner frees @listed. */
struct symbol_source {
	int fd;
	uint64_t strings_offset, strings_size;
	const char *suffix; /* For every name; may be NULL. */

	const struct elf_file *file;
	const struct elf_section *table; /* In @file; or NULL. */
	const struct eh_frame *frames;	 /* Or NULL. */
	ARRAY(struct raw_symbol) listed;
};

void symbol_source_done(struct symbol_source *source);

/* Adds the symbols of all sources to @writer. Of nested ones, the inner names its bytes. */
int symbol_sources_write(const struct symbol_source *sources, size_t n,
			 struct entry_writer *writer);

/* These fill a zeroed source, or leave it empty if @file has no such thing. */
void symbol_source_from_table(const struct elf_file *file, uint32_t section_type,
			      struct symbol_source *source);
/* The stubs that the symbols of @table give a name. */
int symbol_source_from_plt(const struct elf_file *file, const struct symbol_source *table,
			   struct symbol_source *source);
int symbol_source_from_go(const struct elf_file *file, struct symbol_source *source);

/* Lists each symbol that has no size again, with the one that its neighbours leave it. */
int symbol_sources_add_sizes(struct symbol_source *sources, size_t n, const struct eh_frame *frames,
			     bool has_every_symbol);

typedef int (*symbol_visitor)(void *context, const struct raw_symbol *symbol);

/* In no particular order. Stops at a negative errno, and returns it. */
int symbol_source_visit(const struct symbol_source *source, symbol_visitor visit, void *context);
