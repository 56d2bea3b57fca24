/* What the dynamic loader reads of an ELF file: PT_DYNAMIC, and the relocations. */
#pragma once

#include "symbols/elf-file.h"

/* For a file without section headers: makes up those of its segments and dynamic tables. */
int elf_invent_sections(struct elf_file *file);

/* The value of the first entry with that tag, or 0. */
uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag);

/* The DT_SONAME, if there is one that is a plain file name. */
bool elf_file_soname(const struct elf_file *file, char name[NAME_MAX + 1]);

struct relocation {
	uint64_t address, addend;
	uint32_t type, symbol;
	bool has_addend; /* Else it lies at @address. */
};

/* False if @section has no relocation with that index. */
bool elf_relocation_at(const struct elf_file *file, const struct elf_section *section,
		       uint64_t index, struct relocation *ret);

/* Stops at a result other than 0, and returns it. */
typedef int (*relocation_visitor)(void *context, const struct relocation *relocation);
int elf_relocations_visit(const struct elf_file *file, relocation_visitor visit, void *context);

/* Whether it adds the load address to its addend. */
bool relocation_is_relative(const struct elf_file *file, const struct relocation *relocation);

/* Reads @n words at the link-time @address, as they would be if it were loaded at 0. */
int elf_read_pointers(const struct elf_file *file, uint64_t address, size_t n, uint64_t *ret);
