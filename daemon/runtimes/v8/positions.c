#include "runtimes/v8/positions.h"

/* The prefixes that double and quadruple the size of operands. */
enum {
	BYTECODE_WIDE,
	BYTECODE_EXTRA_WIDE
};

struct v8_position v8_position_unpack(uint64_t packed)
{
	/* Such a position is in V8's own sources. */
	if (packed & 1)
		return (struct v8_position){ -1, V8_NOT_INLINED };
	return (struct v8_position){
		.offset = (int32_t)(packed >> 1 & 0x3fffffff) - 1,
		.inlining = (int32_t)(packed >> 31 & 0xffff) - 1,
	};
}

struct v8_position v8_position_find(const struct v8_version *version, struct cursor table,
				    int64_t offset)
{
	int64_t at = V8_FUNCTION_ENTRY;
	uint64_t packed = 0;

	while (cursor_left(&table) > 0) {
		/* Its lowest bits are flags, or else the sign is. */
		at += (uint32_t)cursor_varint(&table) >> (version->has_unsigned_offsets ? 2 : 1);
		if (at > offset)
			break;

		uint64_t zigzag = cursor_varint(&table);
		packed += zigzag >> 1 ^ -(zigzag & 1);
	}
	return v8_position_unpack(table.failed ? 0 : packed);
}

static unsigned digit_value(char digit)
{
	return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

static void skip_bytecode(const struct v8_version *version, size_t n_opcodes,
			  struct cursor *bytecode)
{
	unsigned opcode = cursor_byte(bytecode), scale = 1;

	if (opcode == BYTECODE_WIDE || opcode == BYTECODE_EXTRA_WIDE) {
		scale = opcode == BYTECODE_WIDE ? 2 : 4;
		opcode = cursor_byte(bytecode);
	}
	if (opcode >= n_opcodes) {
		cursor_fail(bytecode);
		return;
	}

	unsigned size = digit_value(version->bytecode_sizes[opcode]),
		 n_scaled = digit_value(version->wide_bytecode_sizes[opcode]) - size;
	cursor_take(bytecode, size - 1 + n_scaled * (scale - 1));
}

bool v8_bytecode_offset_find(const struct v8_version *version, struct cursor table,
			     struct cursor bytecode, uint64_t offset, int64_t *ret)
{
	size_t size = cursor_left(&bytecode), n_opcodes = strlen(version->bytecode_sizes);
	uint64_t end = cursor_varint(&table);

	*ret = V8_FUNCTION_ENTRY;
	while (cursor_left(&table) > 0) {
		if (end <= offset)
			*ret = (int64_t)(size - cursor_left(&bytecode));
		end += cursor_varint(&table);
		skip_bytecode(version, n_opcodes, &bytecode);
	}
	return !table.failed && !bytecode.failed && cursor_left(&bytecode) == 0 && offset < end;
}
