#include "runtimes/hotspot/flow.h"

enum {
	OPERAND_SIZE_PREFIX = 0x66,
	REX_WIDE = 0x48,
	ESCAPE = 0x0f,
	ESCAPE_38 = 0x38,
	ESCAPE_3A = 0x3a,
	EVEX = 0x62,
	LONG_VEX = 0xc4,
	SHORT_VEX = 0xc5,
};

/*
 * What follows each opcode, in rows of 16. In lower case, an immediate of a byte (b), of the
 * operand size up to four (z) or eight (v), or an address (o); in upper case, the same after a
 * ModRM byte. M is that byte alone, and G a group whose members differ. Then prefixes (p), short
 * and long branches (r, l) and jumps (s, j), the call (c), nothing (.), and the end (x).
 */
static const char one_byte_forms[] = "MMMMbzxxMMMMbzxx"
				     "MMMMbzxxMMMMbzxx"
				     "MMMMbzpxMMMMbzpx"
				     "MMMMbzpxMMMMbzpx"
				     "pppppppppppppppp"
				     "................"
				     "xxxMppppzZbB...."
				     "rrrrrrrrrrrrrrrr"
				     "BZxBMMMMMMMMMMMM"
				     "..........x....."
				     "oooo....bz......"
				     "bbbbbbbbvvvvvvvv"
				     "BBxxxxBZx.xxxxxx"
				     "MMMMxxx.MMMMMMMM"
				     "rrrrxxxxcjxsxxxx"
				     "pxppx.GG......MG";

static const char escaped_forms[] = "MMMMx.xxxxxxxMxx"
				    "MMMMMMMMMMMMMMMM"
				    "xxxxxxxxMMMMMMMM"
				    "x.xxxxxxxxxxxxxx"
				    "MMMMMMMMMMMMMMMM"
				    "MMMMMMMMMMMMMMMM"
				    "MMMMMMMMMMMMMMMM"
				    "BBBBMMM.MMMMMMMM"
				    "llllllllllllllll"
				    "MMMMMMMMMMMMMMMM"
				    "xx.MBMxxxxxMBMMM"
				    "MMMMMMMMMxBMMMMM"
				    "MMBMBBBM........"
				    "MMMMMMMMMMMMMMMM"
				    "MMMMMMMMMMMMMMMM"
				    "MMMMMMMMMMMMMMMx";

_Static_assert(sizeof(one_byte_forms) == 257 && sizeof(escaped_forms) == 257, "one for each");

/* Returns the three bits that extend the opcode. */
static uint8_t take_modrm(struct cursor *code)
{
	uint8_t modrm = cursor_byte(code), mode = modrm >> 6, base = modrm & 7;

	if (mode != 3 && base == 4)
		base = cursor_byte(code) & 7;
	if (mode != 3)
		cursor_take(code, mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
	return modrm >> 3 & 7;
}

/* The prefix has the number of an opcode map in its first byte, unless it is short. */
static char take_vector_opcode(struct cursor *code, uint8_t prefix)
{
	uint8_t first = cursor_byte(code), map = prefix == SHORT_VEX ? 1 : first & 7;

	cursor_take(code, prefix == EVEX ? 2 : prefix == LONG_VEX);

	uint8_t opcode = cursor_byte(code);
	return (map == 1 ? escaped_forms + opcode : &"xxMBxMMx"[map])[0];
}

static char take_opcode(struct cursor *code, uint8_t first)
{
	if (first == EVEX || first == LONG_VEX || first == SHORT_VEX)
		return take_vector_opcode(code, first);
	if (first != ESCAPE)
		return one_byte_forms[first];

	uint8_t second = cursor_byte(code);
	if (second != ESCAPE_38 && second != ESCAPE_3A)
		return escaped_forms[second];
	cursor_byte(code);
	return second == ESCAPE_38 ? 'M' : 'B';
}

/* Of 0xf6 and 0xf7, only "test" has an immediate. 0xff includes the computed jumps. */
static char form_in_group(uint8_t opcode, uint8_t extension)
{
	if (opcode == 0xff)
		return extension == 4 || extension == 5 ? 'x' : '.';
	if (extension != 0)
		return '.';
	return opcode == 0xf6 ? 'b' : 'z';
}

static enum hotspot_flow take_rest(struct cursor *code, char form, bool is_narrow, bool is_wide,
				   int64_t *ret_distance)
{
	size_t size = is_narrow && !is_wide ? 2 : 4;

	switch (form) {
	case 'b':
	case 'B':
		cursor_take(code, 1);
		return HOTSPOT_FLOW_ON;
	case 'z':
	case 'Z':
	case 'v':
	case 'o':
		cursor_take(code, form == 'o' || (form == 'v' && is_wide) ? 8 : size);
		return HOTSPOT_FLOW_ON;
	case 'r':
	case 'l':
		*ret_distance = cursor_signed_le(code, form == 'r' ? 1 : 4);
		return HOTSPOT_FLOW_BRANCH;
	case 's':
	case 'j':
		*ret_distance = cursor_signed_le(code, form == 's' ? 1 : 4);
		return HOTSPOT_FLOW_JUMP;
	case 'c':
		*ret_distance = cursor_signed_le(code, 4);
		return HOTSPOT_FLOW_CALL;
	default:
		return form == 'x' ? HOTSPOT_FLOW_END : HOTSPOT_FLOW_ON;
	}
}

enum hotspot_flow hotspot_take_instruction(struct cursor *code, int64_t *ret_distance)
{
	bool is_narrow = false, is_wide = false;
	uint8_t first;

	while (one_byte_forms[first = cursor_byte(code)] == 'p') {
		is_narrow |= first == OPERAND_SIZE_PREFIX;
		is_wide = (first & 0xf8) == REX_WIDE;
	}

	char form = take_opcode(code, first);
	if (form == 'G')
		form = form_in_group(first, take_modrm(code));
	else if (form == 'M' || form == 'B' || form == 'Z')
		take_modrm(code);

	enum hotspot_flow flow = take_rest(code, form, is_narrow, is_wide, ret_distance);
	return code->failed ? HOTSPOT_FLOW_END : flow;
}
