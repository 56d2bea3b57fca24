#include "unwind/x86-instruction.h"

enum {
	REX_B = 1,
	REX_R = 4,
	REX_W = 8,
	CMP_EXTENSION = 7,
};

/* Each is a bit for its register. @other is 0 if it is in memory. */
struct instruction_operands {
	uint32_t reg, other;
	uint8_t extension;
};

static struct instruction_operands take_operands(struct cursor *code, uint8_t rex)
{
	uint8_t modrm = cursor_byte(code), mode = modrm >> 6, base = modrm & 7,
		reg = modrm >> 3 & 7;
	struct instruction_operands operands = { 1U << (reg + (rex & REX_R ? 8 : 0)), 0, reg };

	if (mode == 3) {
		operands.other = 1U << (base + (rex & REX_B ? 8 : 0));
		return operands;
	}
	if (base == 4)
		base = cursor_byte(code) & 7;
	cursor_take(code, mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
	return operands;
}

uint32_t x86_take_instruction(struct cursor *code, bool is_64)
{
	uint8_t opcode = cursor_byte(code), rex = 0;
	struct instruction_operands operands;

	if (opcode == 0xf3) /* endbr64 and endbr32 */
		return (cursor_le(code, 3) | 0x010000) == 0xfb1e0f ? 0 : UINT32_MAX;
	if (opcode == 0x64) /* %fs: */
		opcode = cursor_byte(code);
	if (is_64 && (opcode & 0xf0) == 0x40) {
		rex = opcode;
		opcode = cursor_byte(code);
	}
	if ((opcode & 0xf8) == 0xb8) { /* mov of a constant */
		cursor_take(code, rex & REX_W ? 8 : 4);
		return 1U << ((opcode & 7) + (rex & REX_B ? 8 : 0));
	}
	switch (opcode) {
	case 0x39: /* cmp */
	case 0x3b:
	case 0x85: /* test */
		take_operands(code, rex);
		return 0;
	case 0x05: /* add, and, sub and cmp of a constant, with %rax */
	case 0x25:
	case 0x2d:
	case 0x3d:
		cursor_take(code, 4);
		return 0;
	case 0x01: /* add, or, and, sub, xor and mov */
	case 0x09:
	case 0x21:
	case 0x29:
	case 0x31:
	case 0x89:
		return take_operands(code, rex).other;
	case 0x0f: /* movzx */
		return (cursor_byte(code) & 0xfe) == 0xb6 ? take_operands(code, rex).reg
							  : UINT32_MAX;
	case 0x03: /* The same from memory; movsxd; lea */
	case 0x0b:
	case 0x23:
	case 0x2b:
	case 0x33:
	case 0x63:
	case 0x8b:
	case 0x8d:
		return take_operands(code, rex).reg;
	case 0x80: /* Arithmetic with a constant, and shifts. */
	case 0x81:
	case 0x83:
	case 0xc1:
		operands = take_operands(code, rex);
		cursor_take(code, opcode == 0x81 ? 4 : 1);
		if (opcode != 0xc1 && operands.extension == CMP_EXTENSION)
			return 0;
		return opcode == 0x80 ? UINT32_MAX : operands.other;
	default:
		return UINT32_MAX;
	}
}
