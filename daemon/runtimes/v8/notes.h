/* What BPF has noted of the closures on one stack. */
#pragma once

#include "runtimes/v8/functions.h"

#define V8_NOTES_MAX (RAW_CAPTURE_MAX / sizeof(struct raw_v8_note))

enum {
	V8_ENTERING,
	V8_LEAVING,
	V8_GUESSES
};

struct v8_notes {
	struct raw_v8_note items[V8_NOTES_MAX];
	size_t n, last_found;
};

/*
 * False if there are none. A function whose name comes with them is known to v8_function_find()
 * from now on, even if it cannot be read.
 */
bool v8_notes_read(struct v8_notes *notes, struct v8_heap *heap, struct cursor captured);

/* Lends a note of @closure, or returns NULL. One that was made at @pc is preferred. */
const struct raw_v8_note *v8_notes_find(struct v8_notes *notes, uint64_t closure, uint64_t pc);
