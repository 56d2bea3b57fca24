#include "runtimes/v8/instructions.h"

#define INSTRUCTIONS_MAX 400
#define BRANCHES_MAX 16
#define INSTRUCTION_SIZE_MAX 15
#define WINDOW_SIZE 256

enum {
	REX_B = 1,
	REX_R = 4,
	REX_W = 8,
	STACK_POINTER = 4,
	FRAME_POINTER = 5,
	IN_MEMORY = 16,
	BY_PC = 17,
	/* Opcodes after the escapes 0f, 0f 38 and 0f 3a are counted on from those of one byte. */
	MAP_0F = 0x100,
	MAP_0F38 = 0x200,
	MAP_0F3A = 0x300,
};

struct v8_instruction {
	unsigned opcode, rex;
	unsigned reg, other; /* The operands, if it has a ModRM byte. */
	int64_t immediate;
};

static bool is_among(unsigned opcode, const char *bytes)
{
	return opcode > 0 && opcode <= UINT8_MAX && strchr(bytes, (int)opcode);
}

static bool has_operands(unsigned opcode)
{
	if (opcode >= MAP_0F38)
		return true;
	if (opcode >= MAP_0F)
		return (opcode & 0xf0) != 0x80 && (opcode & 0xf8) != 0xc8 &&
		       !is_among(opcode - MAP_0F, "\x05\x0b\x31\x77\xa2");
	if (opcode < 0x40)
		return (opcode & 7) < 4;
	return (opcode & 0xf0) == 0x80 || (opcode & 0xf8) == 0xd8 || (opcode & 0xfc) == 0xd0 ||
	       is_among(opcode, "\x63\x69\x6b\xc0\xc1\xc6\xc7\xf6\xf7\xfe\xff");
}

static size_t immediate_size(const struct v8_instruction *instruction, bool is_short)
{
	unsigned opcode = instruction->opcode;
	size_t full = is_short ? 2 : 4;

	if (opcode >= MAP_0F38)
		return opcode >= MAP_0F3A;
	if (opcode >= MAP_0F)
		return (opcode & 0xf0) == 0x80
			       ? 4
			       : is_among(opcode - MAP_0F,
					  "\x70\x71\x72\x73\xa4\xac\xba\xc2\xc4\xc5\xc6");
	if (opcode < 0x40)
		return (opcode & 7) == 4 ? 1 : (opcode & 7) == 5 ? full : 0;
	if ((opcode & 0xf8) == 0xb8)
		return instruction->rex & REX_W ? 8 : full;
	if ((opcode & 0xfc) == 0xa0)
		return 8;
	if ((opcode & 0xfe) == 0xf6 && (instruction->reg & 7) < 2) /* test */
		return opcode & 1 ? full : 1;
	if (is_among(opcode, "\x68\x69\x81\xa9\xc7\xe8\xe9"))
		return full;
	return (opcode & 0xf0) == 0x70 || (opcode & 0xf8) == 0xb0 ||
	       is_among(opcode, "\x6a\x6b\x80\x83\xa8\xc0\xc1\xc6\xeb");
}

static void take_operands(struct cursor *code, struct v8_instruction *instruction)
{
	unsigned modrm = cursor_byte(code), mode = modrm >> 6, base = modrm & 7;

	instruction->reg = (modrm >> 3 & 7) + (instruction->rex & REX_R ? 8 : 0);
	if (mode == 3) {
		instruction->other = base + (instruction->rex & REX_B ? 8 : 0);
		return;
	}
	instruction->other = mode == 0 && base == 5 ? BY_PC : IN_MEMORY;
	if (base == 4)
		base = cursor_byte(code) & 7;
	cursor_take(code, mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static unsigned take_opcode(struct cursor *code, unsigned first)
{
	unsigned map = 0;

	if (first == 0xc4 || first == 0xc5) { /* VEX */
		map = first == 0xc4 ? (cursor_byte(code) & 3U) * MAP_0F : MAP_0F;
		cursor_byte(code);
	} else if (first == 0x0f) {
		unsigned second = cursor_byte(code);

		if (second != 0x38 && second != 0x3a)
			return MAP_0F + second;
		map = second == 0x38 ? MAP_0F38 : MAP_0F3A;
	} else {
		return first;
	}
	return map + cursor_byte(code);
}

static struct v8_instruction take_instruction(struct cursor *code)
{
	struct v8_instruction instruction = { 0 };
	unsigned byte = cursor_byte(code);
	bool is_short = false;

	for (; is_among(byte, "\x2e\x3e\x64\x65\x66\x67\xf0\xf2\xf3"); byte = cursor_byte(code))
		is_short |= byte == 0x66;
	if ((byte & 0xf0) == 0x40) {
		instruction.rex = byte;
		byte = cursor_byte(code);
	}
	instruction.opcode = take_opcode(code, byte);
	if (has_operands(instruction.opcode))
		take_operands(code, &instruction);

	size_t size = immediate_size(&instruction, is_short);
	if (size > 0)
		instruction.immediate = cursor_signed_le(code, size);
	return instruction;
}

static bool is_call(const struct v8_instruction *instruction)
{
	return instruction->opcode == 0xe8 ||
	       (instruction->opcode == 0xff && (instruction->reg & 7) == 2);
}

static bool is_indirect_jump(const struct v8_instruction *instruction)
{
	return instruction->opcode == 0xff && (instruction->reg & 7) == 4;
}

static bool is_branch(const struct v8_instruction *instruction)
{
	return (instruction->opcode & ~15U) == 0x70 ||
	       (instruction->opcode & ~15U) == MAP_0F + 0x80;
}

static enum v8_framing framing_shown_by(const struct v8_instruction *instruction)
{
	unsigned opcode = instruction->opcode;

	if (opcode == 0x89 || opcode == 0x8b) { /* mov */
		unsigned to = opcode == 0x89 ? instruction->other : instruction->reg,
			 from = opcode == 0x89 ? instruction->reg : instruction->other;

		if (to == FRAME_POINTER)
			return from == STACK_POINTER ? V8_FRAMELESS : V8_FRAMED;
		if (to == STACK_POINTER && from == FRAME_POINTER)
			return V8_FRAMED;
	}
	if (opcode == 0xc2 || opcode == 0xc3 || is_indirect_jump(instruction)) /* ret */
		return V8_FRAMELESS;
	/* leave, and pop %rbp */
	if (opcode == 0xc9 || (opcode == 0x5d && !(instruction->rex & REX_B)) ||
	    is_call(instruction))
		return V8_FRAMED;
	return V8_FRAMING_UNKNOWN;
}

/* One path through the code, and the branches that it has not taken. */
struct v8_path {
	uint64_t pc;
	bool has_table; /* It has loaded the address of one, so an indirect jump is a switch. */
	uint64_t branches[BRANCHES_MAX], jumps[BRANCHES_MAX];
	size_t n_branches, n_jumps;
	uint64_t window_start;
	uint8_t window[WINDOW_SIZE];
};

static struct cursor code_at_path(struct v8_heap *heap, struct v8_path *path)
{
	if (path->pc - path->window_start > WINDOW_SIZE - INSTRUCTION_SIZE_MAX - 1) {
		if (!v8_read(heap, path->pc, path->window, WINDOW_SIZE))
			return cursor_over(NULL, 0);
		path->window_start = path->pc;
	}
	return cursor_over(path->window + (path->pc - path->window_start),
			   INSTRUCTION_SIZE_MAX + 1);
}

/* False if the path has been there before. */
static bool jump(struct v8_path *path, uint64_t target)
{
	for (size_t i = 0; i < MIN(path->n_jumps, (size_t)BRANCHES_MAX); i++)
		if (path->jumps[i] == target)
			return false;
	path->jumps[path->n_jumps++ % BRANCHES_MAX] = path->pc = target;
	return true;
}

static bool backtrack(struct v8_path *path)
{
	path->has_table = false;
	while (path->n_branches > 0)
		if (jump(path, path->branches[--path->n_branches]))
			return true;
	return false;
}

enum v8_framing v8_framing_at(struct v8_heap *heap, uint64_t pc)
{
	struct v8_path path = { .pc = pc, .window_start = pc + 1 };

	for (unsigned i = 0; i < INSTRUCTIONS_MAX; i++) {
		struct cursor code = code_at_path(heap, &path);
		struct v8_instruction instruction = take_instruction(&code);
		enum v8_framing framing = framing_shown_by(&instruction);

		path.pc += INSTRUCTION_SIZE_MAX + 1 - cursor_left(&code);

		uint64_t target = path.pc + (uint64_t)instruction.immediate;
		/* An int3 follows the calls that abort, for which no frame is built. */
		bool aborts = cursor_byte(&code) == 0xcc && is_call(&instruction);
		bool ends = code.failed || aborts || instruction.opcode == 0xcc ||
			    (path.has_table && is_indirect_jump(&instruction));

		if (!ends && framing != V8_FRAMING_UNKNOWN)
			return framing;
		if (instruction.opcode == 0x8d && instruction.other == BY_PC) /* lea */
			path.has_table = true;
		if (is_branch(&instruction) && path.n_branches < BRANCHES_MAX)
			path.branches[path.n_branches++] = target;
		if (!ends && (instruction.opcode == 0xe9 || instruction.opcode == 0xeb))
			ends = !jump(&path, target);
		if (ends && !backtrack(&path))
			break;
	}
	return V8_FRAMING_UNKNOWN;
}

bool v8_follows_call(struct v8_heap *heap, uint64_t address)
{
	uint8_t before[7];

	if (!v8_read(heap, address - sizeof(before), before, sizeof(before)))
		return false;
	for (size_t size = 2; size <= sizeof(before); size++) {
		struct cursor code = cursor_over(before + sizeof(before) - size, size);
		struct v8_instruction instruction = take_instruction(&code);

		if (is_call(&instruction) && !code.failed && cursor_left(&code) == 0)
			return true;
	}
	return false;
}
