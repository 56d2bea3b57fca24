/*
 * The table of functions that Go's runtime needs, and that even a stripped program has. The layout
 * is that of pcHeader and moduledata, from Go 1.18 on. Names and unwinding both start from here.
 */
#pragma once

#include "symbols/elf-file.h"

#define GO_MAGIC_1_18 0xfffffff0U
#define GO_MAGIC_1_20 0xfffffff1U

/* Offsets are from the start of the section. */
struct go_header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t n_functions, n_files;
	uint64_t text_start; /* 0 if only a relocation would tell. */
	uint64_t names_offset, units_offset, files_offset, values_offset, functions_offset;
};

/* The table's section, and its header; or NULL if there is none in a known format. */
const struct elf_section *go_table_find(const struct elf_file *file, struct go_header *ret);
