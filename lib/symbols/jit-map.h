/* The perf-PID.map that a JIT writes: lines of "START SIZE NAME", the numbers in hexadecimal. */
#pragma once

#include "base/cursor.h"

/* Longer names are cut, and larger functions are taken for nonsense. */
#define JIT_NAME_MAX 512
#define JIT_FUNCTION_SIZE_MAX (UINT64_C(1) << 30)

struct jit_function {
	uint64_t start, end;
	const char *name; /* Lent from the text; not empty, and not followed by a NUL. */
	size_t name_size;
};

/*
 * Takes the next function from @text, passing over lines that name none. Returns false when no
 * whole line is left: one without its line feed may be half written, and stays in @text.
 */
bool jit_map_next(struct cursor *text, struct jit_function *ret);
