#include "runtimes/hotspot/instructions.h"

#include "base/cursor.h"

/* The return address and the caller's %rbp. */
#define LINK_SIZE 16

#define REX_B 0x41
#define POP_FIRST 0x58
#define POP_RBP 0x5d
#define POP_LAST 0x5f
#define CALL 0xe8

static bool take(struct cursor *code, const char *bytes)
{
	size_t size = strlen(bytes);

	if (cursor_left(code) < size || memcmp(code->at, bytes, size) != 0)
		return false;
	cursor_take(code, size);
	return true;
}

/* The operand of an instruction that has a form with one byte and a form with four; or 0. */
static uint64_t take_operand(struct cursor *code, const char *short_form, const char *long_form)
{
	if (take(code, short_form))
		return cursor_byte(code);
	return take(code, long_form) ? cursor_u32(code) : 0;
}

static uint64_t take_pop(struct cursor *code)
{
	struct cursor rest = *code;
	uint8_t opcode = cursor_byte(&rest);

	if (opcode == REX_B)
		opcode = cursor_byte(&rest);
	if (opcode < POP_FIRST || opcode > POP_LAST)
		return take_operand(code, "\x48\x83\xc4", "\x48\x81\xc4"); /* add $N, %rsp */
	*code = rest;
	return 8;
}

static enum hotspot_phase phase_at(struct cursor code, uint64_t body_size)
{
	struct cursor other = code;

	/* pop %rbp, or mov %rsp, %rbp */
	if (*code.at == POP_RBP || take(&code, "\x48\x8b\xec") || take(&code, "\x48\x89\xe5"))
		return HOTSPOT_PHASE_PUSHED;
	/* sub $N, %rsp */
	if (take_operand(&code, "\x48\x83\xec", "\x48\x81\xec") == body_size)
		return HOTSPOT_PHASE_PUSHED;
	/* mov %rbp, N(%rsp) */
	if (take_operand(&other, "\x48\x89\x6c\x24", "\x48\x89\xac\x24") == body_size)
		return HOTSPOT_PHASE_UNSAVED;
	return HOTSPOT_PHASE_BODY;
}

struct hotspot_stance hotspot_stance_at(struct remote *memory, uint64_t pc, uint64_t frame_size)
{
	uint64_t body_size = frame_size - LINK_SIZE;
	uint8_t bytes[32] = { 0 };
	struct cursor code = cursor_over(bytes, sizeof(bytes));

	if (!remote_read(memory, pc, bytes, sizeof(bytes)))
		return (struct hotspot_stance){ HOTSPOT_PHASE_UNREAD };

	struct hotspot_stance stance = { phase_at(code, body_size) };
	for (uint64_t size; (size = take_pop(&code)) != 0; stance.surplus += size)
		if (size == body_size && cursor_left(&code) > 0 && *code.at == POP_RBP)
			break; /* That is the epilogue. */
	return stance;
}

uint64_t hotspot_call_target(struct remote *memory, uint64_t return_address)
{
	uint8_t bytes[13] = { 0 };
	struct cursor far = cursor_over(bytes, sizeof(bytes)),
		      near = cursor_over(bytes + sizeof(bytes) - 5, 5);

	remote_read(memory, return_address - sizeof(bytes), bytes, sizeof(bytes));
	if (take(&far, "\x49\xba")) { /* mov $N, %r10, and then call *%r10 */
		uint64_t target = cursor_u64(&far);

		if (take(&far, "\x41\xff\xd2"))
			return target;
	}
	return cursor_byte(&near) == CALL ? return_address + (uint64_t)cursor_signed_le(&near, 4)
					  : 0;
}
