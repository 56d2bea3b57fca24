/* Decodes the tables that lead from an offset in code to a position in a script. */
#pragma once

#include "base/cursor.h"
#include "runtimes/v8/layout.h"

/* Where a function checks its stack, before its first bytecode. */
#define V8_FUNCTION_ENTRY (-1)

#define V8_NOT_INLINED (-1)

struct v8_position {
	int32_t offset;	  /* In characters. It is negative if unknown. */
	int32_t inlining; /* An index into the code's list of inlined calls. */
};

struct v8_position v8_position_unpack(uint64_t packed);

/* The position of the last entry of @table that is not beyond @offset; unknown if there is none. */
struct v8_position v8_position_find(const struct v8_version *version, struct cursor table,
				    int64_t offset);

/*
 * Sparkplug translates each bytecode in turn, and @table has the size of each translation. Finds
 * the bytecode whose translation holds @offset. False unless the two have as many entries.
 */
bool v8_bytecode_offset_find(const struct v8_version *version, struct cursor table,
			     struct cursor bytecode, uint64_t offset, int64_t *ret);
