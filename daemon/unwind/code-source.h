/* Where the unwinder gets what it knows of code. */
#pragma once

#include "event/pool.h"

struct code_source {
	/*
	 * Lends the table of a versioned file or [vdso]. NULL if there is none; *@ret_pending then
	 * says whether one is being loaded, as this call may have arranged.
	 */
	struct unwind_table *(*table)(void *context, struct file *file, bool *ret_pending);

	/* Lends the file that stands for the kernel's symbols now, or NULL. */
	struct file *(*kernel)(void *context);
	void *context;
};
