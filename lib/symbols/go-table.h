/*
 * The table of functions that Go's runtime needs, and that even a stripped program has. The layouts
 * are those of pcHeader, moduledata, functab and _func, from Go 1.18 on. Names, lines and unwinding
 * all start from here.
 */
#pragma once

#include "base/cursor.h"
#include "symbols/elf-file.h"

#define GO_MAGIC_1_18 0xfffffff0U
#define GO_MAGIC_1_20 0xfffffff1U

/* Offsets are from the start of the table. It starts zeroed. */
struct go_table {
	uint32_t magic;
	uint8_t instruction_size;
	uint64_t address, size;
	uint64_t n_functions, text_start;
	uint64_t names_offset, units_offset, files_offset, values_offset, functions_offset;
	uint8_t *bytes; /* Once loaded: the table from @values_offset on. */
};

/* False if there is none in a known format. */
bool go_table_find(const struct elf_file *file, struct go_table *ret);

/* The address of the module's description, or 0. */
uint64_t go_module_find(const struct elf_file *file, const struct go_table *table);

static inline size_t go_table_loaded_size(const struct go_table *table)
{
	return table->size - table->values_offset;
}

/* For the functions below. Returns 0, -ENOMEM, or -ENOEXEC. */
int go_table_load(const struct elf_file *file, struct go_table *table);
void go_table_done(struct go_table *table);

/* Reads the string at @offset in the table, cut to fit. Returns @text, which is empty on failure.
 */
char *go_table_string(const struct elf_file *file, const struct go_table *table, uint64_t offset,
		      char *text, size_t size);

enum go_function_flag {
	GO_IS_TOP = 1,
	GO_WRITES_SP = 2,
};

/* The tables of values are positions for go_value_at(), or 0. */
struct go_function {
	uint64_t start, end;
	uint32_t name, unit; /* Positions among the names, and the compilation units. */
	uint32_t frame_sizes, files, lines, inline_indexes;
	uint32_t inline_tree; /* From the module's gofunc, if there are @inline_indexes. */
	uint8_t flags;
};

/* Both return false if there is no such function. */
bool go_function_by_index(const struct go_table *table, size_t index, struct go_function *ret);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *ret);

/* The value at @distance bytes into a function, or -1. */
int64_t go_value_at(const struct go_table *table, uint32_t values, uint64_t distance);
