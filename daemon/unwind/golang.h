/*
 * Go has no .eh_frame, and its leaf functions keep no frame pointer. But its runtime's table has
 * the size of the frame at each instruction. This reads those of Go 1.18 and later, for x86.
 */
#pragma once

#include "symbols/go-table.h"
#include "unwind/rule.h"

/* It starts zeroed. */
struct go_frames {
	struct go_table table;
	uint64_t scheduler_entries[2]; /* See find_scheduler_entries(). */
};

/*
 * Leaves *@ret alone if there is no such table. Returns 0, -ENOMEM, or -EFBIG if it would take more
 * than @limit bytes.
 */
int go_frames_load(const struct elf_file *file, size_t limit, struct go_frames *ret);

/* False if no Go function holds @address. */
bool go_frames_rule(const struct go_frames *frames, const struct architecture *machine,
		    uint64_t address, struct rule *ret);
