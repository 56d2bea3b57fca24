/*
 * The kernel's symbols. They are read once, and again when the set of modules has changed; each
 * reading is a file of its own, so that earlier samples keep the names of their time.
 */
#pragma once

#include "files/file-cache.h"

/* It starts zeroed but for @cache, which it borrows. */
struct kernel {
	struct file_cache *cache;
	struct file *file;
	struct object object;
	uint64_t text_start, text_end;
	uint64_t modules; /* A hash of their names and sizes. */
	uint64_t checked_at;
	bool has_object, is_stored, is_due, is_reading, is_hidden, ran_in_module;
};

void kernel_done(struct kernel *kernel);

/* Lends the file that stands for the symbols now, or NULL. The first call has them read. */
struct file *kernel_file(struct kernel *kernel);

/* False also while the symbols have not been read. */
static inline bool kernel_has_in_text(const struct kernel *kernel, uint64_t address)
{
	return address >= kernel->text_start && address < kernel->text_end;
}

static inline void kernel_note_frame(struct kernel *kernel, uint64_t address)
{
	kernel->ran_in_module |= !kernel_has_in_text(kernel, address);
}

int kernel_step(struct kernel *kernel, uint64_t time, struct event_sink sink);
