#include "heap/prologue.h"

#include "base/macro.h"
#include "unwind/x86-instruction.h"

#ifdef __x86_64__

enum {
	RDX = 2,
	RSP = 4,
	RSI = 6,
	RDI = 7,
};

static bool is_emulated(struct cursor code)
{
	uint8_t first = cursor_byte(&code), second = cursor_left(&code) ? cursor_byte(&code) : 0;

	return (first & 0xf8) == 0x50 || (first == 0x41 && (second & 0xf8) == 0x50) || /* push */
	       (first & 0xf0) == 0x70 || (first == 0x0f && (second & 0xf0) == 0x80) || /* jcc */
	       first == 0xe8 || first == 0xe9 || first == 0xeb; /* call, jmp */
}

bool prologue_find_emulated(const uint8_t *code, size_t size, unsigned n_arguments,
			    bool needs_return_address, size_t *ret_offset)
{
	uint32_t kept = 1U << RDI | (n_arguments > 1 ? 1U << RSI : 0) |
			(n_arguments > 2 ? 1U << RDX : 0) | (needs_return_address ? 1U << RSP : 0);

	for (struct cursor rest = cursor_over(code, size); !rest.failed && cursor_left(&rest);) {
		*ret_offset = (size_t)(rest.at - code);
		if (is_emulated(rest))
			return true;
		if (x86_take_instruction(&rest, true) & kept)
			break;
	}
	return false;
}

#else

/* Elsewhere, a probe goes on the first instruction. */
bool prologue_find_emulated(_unused_ const uint8_t *code, _unused_ size_t size,
			    _unused_ unsigned n_arguments, _unused_ bool needs_return_address,
			    _unused_ size_t *ret_offset)
{
	return false;
}

#endif
