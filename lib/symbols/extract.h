/* Makes an entry of the store from an object's own files. */
#pragma once

#include "symbols/debug-file.h"
#include "symbols/entry.h"

/* Whether @file has its whole symbol table, so that no debug file need be looked for. */
bool extract_is_self_contained(const struct elf_file *file);

/*
 * Takes .symtab, .dynsym and the PLT from @file, and the symbol table of @debug if that is open.
 * Without either table, it adds what MiniDebugInfo or Go's runtime table has. Functions that
 * only .eh_frame knows get a range without a name.
 */
int extract_elf(const struct elf_file *file, const struct debug_file *debug,
		const struct object *object, struct entry_output output);

/* The kernel's functions. It starts zeroed. */
struct kernel_symbols {
	struct object object;
	uint64_t text_start, text_end; /* Of the kernel proper, without its modules. */
	struct symbol_source *source;
};

/* Reads @fd, in the format of /proc/kallsyms. -ENODATA: it hides the addresses. */
int kernel_symbols_read(int fd, struct kernel_symbols *symbols);
void kernel_symbols_done(struct kernel_symbols *symbols);
int extract_kernel(const struct kernel_symbols *symbols, struct entry_output output);
