/*
 * Go has no .eh_frame, and its leaf functions keep no frame pointer. But its .gopclntab has the
 * size of the frame at each instruction. This reads those of Go 1.18 and later, for x86-64.
 */
#pragma once

#include "symbols/elf-file.h"
#include "unwind/rule.h"

struct go_frames {
	uint8_t *bytes; /* The section from its tables of values on; names are not needed. */
	size_t size;
	size_t functions_position, n_functions;
	size_t flags_position; /* Within a function's record. */
	uint64_t text_address;
};

/*
 * Leaves *@ret alone if the format is another. Returns 0, -ENOMEM, or -EFBIG if it would take more
 * than @limit bytes.
 */
int go_frames_load(const struct elf_file *file, size_t limit, struct go_frames *ret);
void go_frames_done(struct go_frames *frames);

/* False if no Go function holds @address. */
bool go_frames_rule(const struct go_frames *frames, uint64_t address, struct rule *ret);
