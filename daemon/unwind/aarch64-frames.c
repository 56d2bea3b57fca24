#include "unwind/aarch64-frames.h"

enum {
	FP = 29,
	LR = 30,
	SP = 31,
};

#define FRAME_SIZE_MAX (1 << 30)

#define MOV_X8_RT_SIGRETURN 0xd2801168
#define SVC_0 0xd4000001

/* Of x0 in what the kernel pushes for a handler: a siginfo_t, and then a ucontext_t. */
#define SIGNAL_REGISTERS_AT 312

static int32_t field(uint32_t instruction, unsigned lowest, unsigned width)
{
	return (int32_t)(instruction >> lowest & ((1U << width) - 1));
}

static int32_t signed_field(uint32_t instruction, unsigned lowest, unsigned width)
{
	int32_t sign = 1 << (width - 1);

	return (field(instruction, lowest, width) ^ sign) - sign;
}

static void move_stack_pointer(struct aarch64_frame *frame, int32_t distance)
{
	frame->size -= distance;
	if (frame->size < 0 || frame->size > FRAME_SIZE_MAX)
		*frame = (struct aarch64_frame){ .kind = AARCH64_UNREACHED };
}

/* A whole register goes to the stack, or comes from it, at @offset from the stack pointer. */
static void transfer(struct aarch64_frame *frame, int32_t number, int32_t offset, bool is_load)
{
	int32_t *slot = number == FP ? &frame->frame_pointer_at : &frame->link_at;
	int32_t at = offset - frame->size;

	if ((number != FP && number != LR) || frame->kind != AARCH64_SIZED || at >= 0)
		return;
	if (!is_load && !*slot && !(number == LR && frame->has_lost_link)) {
		*slot = at;
	} else if (is_load && *slot == at) {
		*slot = 0;
		frame->has_record = false;
		frame->has_lost_link &= number != LR;
	}
}

static void take_load_or_store(struct aarch64_frame *frame, uint32_t instruction)
{
	bool is_vector = field(instruction, 26, 1), is_load = field(instruction, 22, 1);
	bool is_pair = (instruction & 0x3a000000) == 0x28000000;
	int32_t width = field(instruction, 30, 2), offset, indexing; /* 1 is after, 3 before. */

	if (is_pair) {
		offset = signed_field(instruction, 15, 7) * (4 << (is_vector ? width : width / 2));
		indexing = field(instruction, 23, 2);
	} else if ((instruction & 0x3b200000) == 0x38000000) {
		offset = signed_field(instruction, 12, 9);
		indexing = field(instruction, 10, 2);
	} else if ((instruction & 0x3b000000) == 0x39000000) {
		offset = field(instruction, 10, 12) << width;
		indexing = 0;
	} else {
		/* ld1 and its like can move their base too. */
		if ((instruction & 0xbe800000) == 0x0c800000)
			frame->kind = AARCH64_UNSIZED;
		return;
	}

	int32_t at = indexing == 1 ? 0 : offset;
	if (!is_vector && width == (is_pair ? 2 : 3)) {
		transfer(frame, field(instruction, 0, 5), at, is_load);
		if (is_pair)
			transfer(frame, field(instruction, 10, 5), at + 8, is_load);
	}
	if (indexing & 1)
		move_stack_pointer(frame, offset);
}

/* add or sub with a constant, which a mov to or from the stack pointer is too. */
static void take_addition(struct aarch64_frame *frame, uint32_t instruction)
{
	int32_t to = field(instruction, 0, 5), from = field(instruction, 5, 5);
	int32_t amount = field(instruction, 10, 12) << 12 * field(instruction, 22, 1);

	if (field(instruction, 30, 1))
		amount = -amount;
	if (to == FP) {
		frame->has_record = from == SP && frame->kind == AARCH64_SIZED && frame->link_at &&
				    frame->link_at == frame->frame_pointer_at + 8 &&
				    frame->frame_pointer_at == amount - frame->size;
	} else if (to == SP && from == SP) {
		move_stack_pointer(frame, amount);
	} else if (to == SP && from == FP && frame->has_record) {
		frame->kind = AARCH64_SIZED;
		frame->size = -frame->frame_pointer_at;
		move_stack_pointer(frame, amount);
	} else if (to == SP) {
		frame->kind = AARCH64_UNSIZED;
	}
}

static bool computes_stack_pointer(uint32_t instruction)
{
	bool adds_register = (instruction & 0x3fe00000) == 0x0b200000;
	bool masks = (instruction & 0x1f800000) == 0x12000000 && field(instruction, 29, 2) != 3;
	bool adds_vector_length = (instruction & 0xffa0f000) == 0x04205000;

	return field(instruction, 0, 5) == SP && (adds_register || masks || adds_vector_length);
}

/* mov, and the other ways of giving a register a value. */
static bool computes(uint32_t instruction, int32_t number)
{
	bool takes_constant = (instruction & 0x1c000000) == 0x10000000;
	bool takes_registers = (instruction & 0x0e000000) == 0x0a000000;

	return field(instruction, 0, 5) == number && (takes_constant || takes_registers);
}

/* bl and blr. */
static bool is_call(uint32_t instruction)
{
	return (instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfeff0000) == 0xd63f0000;
}

static void execute(struct aarch64_frame *frame, uint32_t instruction)
{
	if (is_call(instruction) || computes(instruction, LR))
		frame->has_lost_link = true;
	else if ((instruction & 0xbf800000) == 0x91000000)
		take_addition(frame, instruction);
	else if (computes(instruction, FP))
		frame->has_record = false;
	else if (computes_stack_pointer(instruction))
		frame->kind = AARCH64_UNSIZED;
	else if ((instruction & 0x0a000000) == 0x08000000 && field(instruction, 5, 5) == SP)
		take_load_or_store(frame, instruction);
}

/* In instructions. 0 if it is no branch, or one through a register. */
static int32_t branch_distance(uint32_t instruction)
{
	if ((instruction & 0xfc000000) == 0x14000000) /* b */
		return signed_field(instruction, 0, 26);
	if ((instruction & 0xff000000) == 0x54000000 || /* b.cond */
	    (instruction & 0x7e000000) == 0x34000000)	/* cbz */
		return signed_field(instruction, 5, 19);
	if ((instruction & 0x7e000000) == 0x36000000) /* tbz */
		return signed_field(instruction, 5, 14);
	return 0;
}

/* All but b, br and ret. */
static bool may_go_on(uint32_t instruction)
{
	return (instruction & 0xfc000000) != 0x14000000 && (instruction & 0xfe200000) != 0xd6000000;
}

struct trace {
	struct aarch64_frame *frames;
	size_t n, n_pending;
	uint16_t pending[AARCH64_INSTRUCTIONS_MAX];
};

/* The first path to an instruction decides. */
static void reach(struct trace *trace, size_t index, const struct aarch64_frame *frame)
{
	if (index >= trace->n || frame->kind == AARCH64_UNREACHED ||
	    trace->frames[index].kind != AARCH64_UNREACHED)
		return;
	trace->frames[index] = *frame;
	trace->pending[trace->n_pending++] = (uint16_t)index;
}

void aarch64_trace_frames(const uint32_t *code, size_t n, struct aarch64_frame *ret)
{
	struct trace trace = { ret, MIN(n, AARCH64_INSTRUCTIONS_MAX) };
	uint16_t calls[AARCH64_INSTRUCTIONS_MAX];
	size_t n_calls = 0;

	memset(ret, 0, n * sizeof(*ret));
	if (n >= 2 && code[0] == MOV_X8_RT_SIGRETURN && code[1] == SVC_0) {
		ret[0].kind = ret[1].kind = AARCH64_SIGNAL_RETURN;
		return;
	}
	reach(&trace, 0, &(struct aarch64_frame){ .kind = AARCH64_SIZED });
	while (trace.n_pending || n_calls) {
		bool resumes = !trace.n_pending;
		size_t i = resumes ? calls[--n_calls] : trace.pending[--trace.n_pending];
		struct aarch64_frame next = ret[i];

		execute(&next, code[i]);
		/* A call may never return, so what follows it is first reached by branches. */
		if (!resumes && is_call(code[i])) {
			calls[n_calls++] = (uint16_t)i;
			continue;
		}
		reach(&trace, i + (size_t)(ptrdiff_t)branch_distance(code[i]), &next);
		if (may_go_on(code[i]))
			reach(&trace, i + 1, &next);
	}
}

static void signal_rule(struct rule *ret)
{
	*ret = (struct rule){ .kind = RULE_SIGNAL,
			      .cfa_register = SP,
			      .cfa_operand = SIGNAL_REGISTERS_AT };
	for (unsigned i = 0; i <= SP; i++)
		rule_add(ret, i, RECOVER_AT_OFFSET, (int32_t)(8 * i));
}

void aarch64_frame_rule(const struct aarch64_frame *frame, const struct architecture *machine,
			struct rule *ret)
{
	if (frame->kind == AARCH64_SIGNAL_RETURN) {
		signal_rule(ret);
		return;
	}
	if ((frame->kind != AARCH64_SIZED && !frame->has_record) ||
	    (frame->has_lost_link && !frame->link_at)) {
		*ret = (struct rule){ .kind = RULE_SKIP, .has_frame_pointer = true };
		return;
	}
	rule_set_frame_size(ret, machine, frame->size);
	ret->kind = RULE_GUESS;
	ret->has_frame_pointer = frame->has_record;
	if (frame->kind == AARCH64_UNSIZED) {
		ret->cfa_register = FP;
		ret->cfa_operand = -frame->frame_pointer_at;
	}
	if (frame->frame_pointer_at)
		rule_add(ret, FP, RECOVER_AT_OFFSET, frame->frame_pointer_at);
	if (frame->link_at)
		rule_add(ret, LR, RECOVER_AT_OFFSET, frame->link_at);
}
