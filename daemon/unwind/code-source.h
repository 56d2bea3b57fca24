/* Where the unwinder gets what it knows of code. */
#pragma once

#include "files/members.h"
#include "unwind/language.h"

struct code_source {
	/*
	 * Lends the table of a versioned file or [vdso]. NULL if there is none; *@ret_pending then
	 * says whether one is being loaded, as this call may have arranged.
	 */
	struct unwind_table *(*table)(void *context, struct file *file, bool *ret_pending);

	/* Likewise, the ELF file within the file of @mapping whose code that shows. */
	const struct elf_member *(*member)(void *context, const struct process *process,
					   const struct mapping *mapping, bool *ret_pending);

	/* The frame for an @address in the kernel, as of now. It lends what the frame refers to. */
	struct frame (*kernel_frame)(void *context, uint64_t address);
	void *context;

	const struct language_source *languages; /* May be NULL. */
};
