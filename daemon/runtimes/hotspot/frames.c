#include "runtimes/hotspot/frames.h"

#include "runtimes/hotspot/instructions.h"
#include "runtimes/hotspot/interpreter.h"
#include "runtimes/hotspot/scopes.h"

/* A method has at most 65,535 locals, and as many operands. */
#define INTERPRETED_FRAME_MAX MIB

/* Below %rbp, the call stub has its JavaCallWrapper's address, saved registers, and arguments. */
#define CALL_WRAPPER 48
#define CALL_STUB_FRAME_MIN 96
#define CALL_STUB_FRAME_MAX (8 * KIB)

/* The call stub's code lies within so many bytes of its return address. */
#define CALL_STUB_BEFORE 160
#define CALL_STUB_AFTER 128

uint64_t hotspot_stack_word(struct hotspot_walk *walk, uint64_t address)
{
	const struct stack_copy *stack = &walk->question->stack;
	uint64_t word = 0;

	if (!stack_copy_read(stack, address, &word) && address >= stack->address)
		walk->is_out_of_stack = true;
	return word;
}

uint64_t hotspot_register(const struct hotspot_walk *walk, const struct hotspot_frame *frame,
			  unsigned number)
{
	uint64_t value = 0;

	if (frame->is_first)
		registers_get(&walk->question->registers, number, &value);
	return value;
}

static bool is_within(uint64_t value, uint64_t low, uint64_t high)
{
	return value >= low && value <= high;
}

/* Later releases store these as a number of words from %rbp, so that frames can be moved. */
static uint64_t address_in_frame(struct hotspot_walk *walk, const struct hotspot_frame *frame,
				 uint64_t offset)
{
	uint64_t word = hotspot_stack_word(walk, frame->fp - offset);

	return (int64_t)word < 0 ? frame->fp + 8 * word : word;
}

uint64_t hotspot_frame_last_sp(struct hotspot_walk *walk, const struct hotspot_frame *frame)
{
	return address_in_frame(walk, frame, HOTSPOT_LAST_SP);
}

/*
 * Before a frame is built and after it is taken down, %rbp may point at one further up. That one is
 * in a call, which it cannot be at this pc.
 */
static bool is_interpreted(struct hotspot_walk *walk, struct hotspot_frame *frame)
{
	uint64_t fp = frame->fp;

	frame->is_at_call = hotspot_codelet_at(walk->jvm, frame->pc) == HOTSPOT_CODELET_CALL;
	if (fp % 8 != 0 || !is_within(fp - frame->sp, HOTSPOT_MONITORS, INTERPRETED_FRAME_MAX))
		return false;
	if (!frame->is_at_call &&
	    (frame->callee == HOTSPOT_CALLEE_JAVA || hotspot_frame_last_sp(walk, frame) != 0))
		return false;
	return is_within(fp - address_in_frame(walk, frame, HOTSPOT_MONITORS), HOTSPOT_MONITORS,
			 INTERPRETED_FRAME_MAX) &&
	       is_within(hotspot_stack_word(walk, fp - HOTSPOT_CALLER_SP) - fp, 8,
			 INTERPRETED_FRAME_MAX);
}

/* The entries of Math.sin() and the like call a stub, and build no frame. */
static bool is_calling_intrinsic(const struct hotspot_walk *walk, const struct hotspot_frame *frame)
{
	return frame->callee == HOTSPOT_CALLEE_OTHER &&
	       hotspot_codelet_at(walk->jvm, frame->pc) == HOTSPOT_CODELET_ENTRY;
}

/* The JavaCallWrapper is a local variable of its caller. */
static bool is_call_stub(struct hotspot_walk *walk, const struct hotspot_frame *frame)
{
	uint64_t fp = frame->fp;

	return is_within(fp - frame->sp, CALL_STUB_FRAME_MIN, CALL_STUB_FRAME_MAX) &&
	       is_within(hotspot_stack_word(walk, fp - CALL_WRAPPER) - fp, 16,
			 CALL_STUB_FRAME_MAX) &&
	       !hotspot_is_in_code_cache(walk->jvm, hotspot_stack_word(walk, fp + 8));
}

/* Deoptimization replaces a return address with that of a handler, and keeps it in the frame. */
static bool is_compiled(struct hotspot_walk *walk, struct hotspot_frame *frame,
			struct hotspot_blob *blob)
{
	const struct hotspot_blob_header *header = &frame->header;
	uint64_t offset = frame->pc - header->start;

	if (header->frame_size < 16)
		return false;
	if (offset == header->deopt_handlers[0] || offset == header->deopt_handlers[1]) {
		frame->pc = hotspot_stack_word(walk, frame->sp + header->original_pc);
		offset = frame->pc - header->start;
		if (!is_within(offset, header->code, header->code_end))
			return false;
	}
	if (frame->callee == HOTSPOT_CALLEE_NONE)
		return true;

	const struct hotspot_site *site = hotspot_blob_is_certain(walk->jvm, blob)
						  ? hotspot_site_at(walk->jvm, blob, frame->pc)
						  : NULL;
	if (!site) {
		/* It will have no name. The frames above it show whether its size is right. */
		frame->is_at_call = frame->callee == HOTSPOT_CALLEE_JAVA;
		return true;
	}
	frame->is_at_call = site->n_scopes > 0 && site->pc == offset - header->code;
	return frame->is_at_call || frame->callee != HOTSPOT_CALLEE_JAVA;
}

/* Of all native wrappers, only the one that enters a virtual thread does. */
static bool calls_java(struct hotspot_walk *walk, struct hotspot_frame *frame)
{
	struct hotspot_jvm *jvm = walk->jvm;

	frame->is_at_call =
		jvm->memory.is_gone ||
		hotspot_is_in_code_cache(jvm, hotspot_call_target(&jvm->memory, frame->pc));
	return frame->is_at_call;
}

static bool is_in_blob(struct hotspot_walk *walk, struct hotspot_frame *frame)
{
	if (!hotspot_is_in_code_cache(walk->jvm, frame->pc))
		return false;

	struct hotspot_blob *blob = hotspot_blob_at(walk->jvm, frame->pc);
	if (!blob) {
		walk->is_blind |= walk->jvm->memory.is_gone || walk->jvm->reads_left == 0;
		return false;
	}
	frame->kind = HOTSPOT_FRAME_BLOB;
	frame->blob_kind = blob->kind;
	frame->header = blob->header;
	switch (blob->kind) {
	case HOTSPOT_BLOB_METHOD:
		return is_compiled(walk, frame, blob);
	case HOTSPOT_BLOB_NATIVE_WRAPPER:
		return frame->callee != HOTSPOT_CALLEE_JAVA || calls_java(walk, frame);
	case HOTSPOT_BLOB_CONTINUATION:
	case HOTSPOT_BLOB_UPCALL:
		frame->is_at_call = frame->callee == HOTSPOT_CALLEE_JAVA;
		return true;
	default:
		return frame->callee != HOTSPOT_CALLEE_JAVA;
	}
}

bool hotspot_frame_identify(struct hotspot_walk *walk, struct hotspot_frame *frame)
{
	uint64_t call_stub = walk->jvm->call_stub_return;

	frame->kind = HOTSPOT_FRAME_CALL_STUB;
	frame->is_at_call = frame->pc == call_stub;
	if (frame->is_at_call && !frame->is_first)
		return is_call_stub(walk, frame);
	if (frame->is_first &&
	    is_within(frame->pc, call_stub - CALL_STUB_BEFORE, call_stub + CALL_STUB_AFTER) &&
	    is_call_stub(walk, frame))
		return true;
	if (!hotspot_is_in_interpreter(walk->jvm, frame->pc))
		return is_in_blob(walk, frame);

	frame->kind = HOTSPOT_FRAME_INTERPRETED;
	if (is_interpreted(walk, frame))
		return true;

	/* %rbp may be anything then, so it is no loss if it points beyond the copy. */
	frame->kind = HOTSPOT_FRAME_UNFINISHED;
	walk->is_out_of_stack &= !frame->is_first;
	return frame->is_first || is_calling_intrinsic(walk, frame);
}
