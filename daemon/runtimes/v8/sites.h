/*
 * A site is a place in one function's code. It stands for a line of that function, and for one of
 * each function that was inlined there.
 *
 * Node.js has V8 keep a table of positions with all that it compiles. Code from a cache or a
 * snapshot can lack one, and then has no lines.
 */
#pragma once

#include "runtimes/v8/functions.h"
#include "runtimes/v8/instructions.h"

struct v8_site_frame {
	const struct v8_function *function;
	uint32_t line; /* If it is 0, functions that were inlined there may be missing. */
};

struct v8_site {
	uint64_t expiry;	 /* When a site that lacks something is worth another look. */
	enum v8_framing framing; /* Known only if it was interrupted. */
	uint32_t n_frames;
	struct v8_site_frame frames[]; /* Leaf first. */
};

/* Where compiled code was when the stack was copied. */
struct v8_code_place {
	uint64_t pc;
	bool interrupted;
	uint32_t hash;
};

/* False if the code cannot be read. */
bool v8_code_hash_now(struct v8_heap *heap, uint64_t pc, uint32_t *ret);

/*
 * These lend a site until the next call of either. They return NULL unless the place is in the
 * code of @function. @offset counts from its first bytecode.
 */
const struct v8_site *v8_site_in_code(struct v8_heap *heap, const struct v8_function *function,
				      struct v8_code_place place);
const struct v8_site *v8_site_in_bytecode(struct v8_heap *heap, const struct v8_function *function,
					  int64_t offset);
