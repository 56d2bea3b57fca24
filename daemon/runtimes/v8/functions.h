/*
 * The name and the script of a function. Its SharedFunctionInfo is read only while that still has
 * the numbers which it had when the stack was copied.
 */
#pragma once

#include "runtimes/v8/scripts.h"

struct v8_function {
	struct raw_v8_function id;
	struct v8_script *script; /* NULL for a builtin. */
	struct slice name;
};

static inline uint64_t v8_function_key(struct raw_v8_function id)
{
	return v8_mix(id.shared, (uint64_t)id.script_id << 32 | id.literal_id);
}

/* Reads now what BPF reads with a stack. The result's @shared is 0 after a failure. */
struct raw_v8_function v8_identify_shared(struct v8_heap *heap, uint64_t shared);

/* Lends the function until the end of the walk, or returns NULL. */
const struct v8_function *v8_function_find(struct v8_heap *heap, struct raw_v8_function id);

/* As that, for a function that can no longer be read. It has no lines. NULL stands for a builtin.
 */
const struct v8_function *v8_function_adopt(struct v8_heap *heap, const struct raw_v8_note *note,
					    struct v8_text name, struct v8_script *script);

/* The line of a position in its script, or 0. */
uint32_t v8_function_line(struct v8_heap *heap, const struct v8_function *function,
			  uint32_t position);

/* False if the garbage collector has discarded it. */
bool v8_function_bytecode(struct v8_heap *heap, const struct v8_function *function,
			  struct v8_object *ret);
