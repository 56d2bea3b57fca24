/*
 * Each step follows the object's rule or, where it has none, the frame pointer. Both read only the
 * copy of the stack. Beyond that, the kernel's own walk along the frame pointers takes over, for
 * as long as no rule says that a function keeps none. A stack ends early rather than go wrong.
 */
#include "unwind/unwind.h"

#include <linux/perf_event.h>

#include "unwind/locate.h"

/* What a frame pointer points at: the caller's frame pointer, and the return address. */
#define FRAME_RECORD_SIZE 16

struct walk {
	struct locator locator;
	struct stack_copy copy;
	struct registers registers;
	uint64_t pc;
	bool interrupted; /* @pc is the next instruction, not a return address. */
	bool linked;	  /* The frame pointer was loaded through its predecessor. */

	/*
	 * The return addresses that the kernel found, and the frame pointer that it started from.
	 */
	const uint64_t *chain;
	size_t chain_size;
	uint64_t chain_start;

	struct frame *frames;
	size_t depth;
	bool whole;
};

static void read_callchain(struct walk *walk, const struct raw_stack *raw)
{
	struct file *kernel = NULL;
	uint64_t context = 0;

	for (size_t i = 0; i < raw->callchain_size; i++) {
		uint64_t address = raw->callchain[i];

		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			context = address;
		} else if (context == (uint64_t)PERF_CONTEXT_USER) {
			/* The first is the instruction pointer. */
			walk->chain = raw->callchain + i + 1;
			walk->chain_size = raw->callchain_size - i - 1;
			return;
		} else if (context == (uint64_t)PERF_CONTEXT_KERNEL &&
			   walk->depth < STACK_DEPTH_MAX / 2) {
			if (walk->depth == 0)
				kernel = walk->locator.source.kernel(walk->locator.source.context);
			else
				address--;
			walk->frames[walk->depth++] =
				(struct frame){ kernel, address, FRAME_KERNEL };
		}
	}
}

static void read_registers(struct walk *walk, const struct raw_stack *raw)
{
	for (unsigned i = 0; i < architecture.n_registers; i++)
		registers_set(&walk->registers, i, raw->registers[architecture.sample_position[i]]);
	walk->pc = raw->registers[architecture.sample_pc];
	walk->interrupted = true;
	walk->chain_start = walk->registers.values[architecture.frame_pointer];
	walk->copy = (struct stack_copy){
		.address = walk->registers.values[architecture.stack_pointer],
		.bytes = raw->bytes,
		.size = raw->size,
	};
}

static bool evaluate(const struct walk *walk, const struct location *location, int32_t position,
		     const uint64_t *cfa, uint64_t *ret)
{
	return expression_evaluate(unwind_table_expression(location->table, position),
				   &walk->registers, &walk->copy, cfa, ret);
}

static bool find_cfa(const struct walk *walk, const struct location *location, uint64_t *ret)
{
	const struct rule *rule = location->rule;

	if (rule->cfa_register == CFA_BY_EXPRESSION)
		return evaluate(walk, location, rule->cfa_operand, NULL, ret);
	if (!registers_get(&walk->registers, rule->cfa_register, ret))
		return false;
	*ret += (uint64_t)rule->cfa_operand;
	return true;
}

static bool recover(const struct walk *walk, const struct location *location,
		    const struct recovery *recovery, uint64_t cfa, uint64_t *ret)
{
	uint64_t address = cfa + (uint64_t)recovery->operand;

	switch (recovery->kind) {
	case RECOVER_AT_OFFSET:
		break;
	case RECOVER_AT_EXPRESSION:
		if (!evaluate(walk, location, recovery->operand, &cfa, &address))
			return false;
		break;
	case RECOVER_OFFSET:
		*ret = address;
		return true;
	case RECOVER_EXPRESSION:
		return evaluate(walk, location, recovery->operand, &cfa, ret);
	case RECOVER_REGISTER:
		return registers_get(&walk->registers, (uint64_t)recovery->operand, ret);
	default:
		return false;
	}
	if (stack_copy_read(&walk->copy, address, ret))
		return true;
	/* An epilogue has popped it already; compilers do not say so. */
	return address < walk->copy.address && walk->interrupted &&
	       architecture.callee_saved >> recovery->target & 1 &&
	       registers_get(&walk->registers, recovery->target, ret);
}

/* Callers lie higher on the stack, so no walk goes round in circles. */
static bool makes_progress(const struct walk *walk, uint64_t next_sp)
{
	uint64_t sp = walk->registers.values[architecture.stack_pointer];

	return next_sp > sp || (next_sp == sp && walk->interrupted);
}

/* A step that fails changes nothing. */
static bool step_by_rule(struct walk *walk, const struct location *location)
{
	const struct rule *rule = location->rule;
	uint32_t caller_bit = 1U << architecture.return_address;
	uint64_t cfa, values[REGISTERS_MAX];

	if (!find_cfa(walk, location, &cfa) ||
	    (rule->kind != RULE_SIGNAL && !makes_progress(walk, cfa)))
		return false;

	uint32_t known = walk->registers.known & (architecture.callee_saved | caller_bit);
	for (unsigned i = 0; i < rule->n_recoveries; i++) {
		uint32_t bit = 1U << rule->recoveries[i].target;

		values[i] = 0;
		if (recover(walk, location, &rule->recoveries[i], cfa, &values[i]))
			known |= bit;
		else
			known &= ~bit;
	}
	if (!(known & caller_bit))
		return false;

	for (unsigned i = 0; i < rule->n_recoveries; i++)
		walk->registers.values[rule->recoveries[i].target] = values[i];
	walk->interrupted = rule->kind == RULE_SIGNAL;
	walk->registers.known = walk->interrupted ? known : known & ~caller_bit;
	registers_set(&walk->registers, architecture.stack_pointer, cfa);
	walk->pc = walk->registers.values[architecture.return_address] & architecture.address_mask;
	walk->linked = false;
	return true;
}

static bool step_by_frame_pointer(struct walk *walk)
{
	uint64_t record, link, pc;

	if (!registers_get(&walk->registers, architecture.frame_pointer, &record) ||
	    record % sizeof(record) != 0 ||
	    record < walk->registers.values[architecture.stack_pointer] ||
	    !stack_copy_read(&walk->copy, record, &link) ||
	    !stack_copy_read(&walk->copy, record + sizeof(link), &pc))
		return false;

	walk->registers.known = 0;
	registers_set(&walk->registers, architecture.frame_pointer, link);
	registers_set(&walk->registers, architecture.stack_pointer, record + FRAME_RECORD_SIZE);
	/* Unless the call pushed half of the record, that is only a lower bound. */
	if (architecture.call_size == 0)
		walk->registers.known &= ~(1U << architecture.stack_pointer);
	walk->pc = pc & architecture.address_mask;
	walk->interrupted = false;
	walk->linked = true;
	return true;
}

/* Adds the frame at @pc. Returns as locate() does. */
static int add_frame(struct walk *walk, struct location *ret)
{
	if (walk->depth == STACK_DEPTH_MAX)
		return 0;

	int r = locate(&walk->locator, walk->pc - !walk->interrupted, ret);
	if (r <= 0)
		return r;
	/* A handler returns to the first instruction of the trampoline, which made no call. */
	if (ret->rule->kind == RULE_SIGNAL && !walk->interrupted)
		ret->frame.address++;
	walk->frames[walk->depth++] = ret->frame;
	walk->whole = ret->rule->kind == RULE_ROOT;
	return 1;
}

static bool may_use_frame_pointer(const struct rule *rule)
{
	return rule->kind == RULE_UNKNOWN || rule->has_frame_pointer;
}

/* Retraces the kernel's walk to where it left the copy, which must be where this one has to. */
static bool join_chain(const struct walk *walk, size_t *ret)
{
	uint64_t record = walk->chain_start, wanted, link, pc;

	if (!registers_get(&walk->registers, architecture.frame_pointer, &wanted))
		return false;
	for (size_t i = 0; i < walk->chain_size; i++) {
		if (!stack_copy_read(&walk->copy, record, &link) ||
		    !stack_copy_read(&walk->copy, record + sizeof(link), &pc)) {
			*ret = i;
			return record == wanted;
		}
		record = link;
	}
	return false;
}

static int follow_chain(struct walk *walk)
{
	struct location location;
	size_t i;

	if (!join_chain(walk, &i))
		return 0;
	walk->interrupted = false;
	for (; i < walk->chain_size; i++) {
		walk->pc = walk->chain[i] & architecture.address_mask;
		int r = add_frame(walk, &location);
		if (r <= 0 || !may_use_frame_pointer(location.rule))
			return r;
	}
	return 0;
}

static int follow_stack(struct walk *walk)
{
	for (;;) {
		struct location location;
		int r = add_frame(walk, &location);
		if (r <= 0)
			return r;

		unsigned kind = location.rule->kind;
		if ((kind == RULE_CALL || kind == RULE_SIGNAL) && step_by_rule(walk, &location))
			continue;
		if (!may_use_frame_pointer(location.rule))
			return 0;
		/* By the ABI, the outermost frame clears the frame pointer. */
		if (walk->linked && location.frame.kind == FRAME_FILE && kind == RULE_UNKNOWN &&
		    walk->registers.values[architecture.frame_pointer] == 0) {
			walk->whole = true;
			return 0;
		}
		if (!step_by_frame_pointer(walk))
			return follow_chain(walk);
	}
}

/* A call through a bad pointer has left its return address, and done nothing else. */
static int follow_bad_call(struct walk *walk)
{
	uint64_t *values = walk->registers.values, caller = values[architecture.return_address];

	walk->frames[walk->depth++] = (struct frame){ NULL, walk->pc, FRAME_ANONYMOUS };
	if (architecture.call_size &&
	    !stack_copy_read(&walk->copy, values[architecture.stack_pointer], &caller))
		return 0;
	values[architecture.stack_pointer] += architecture.call_size;
	walk->pc = caller & architecture.address_mask;
	walk->interrupted = false;
	return follow_stack(walk);
}

static int add_user_frames(struct walk *walk, const struct raw_stack *raw)
{
	struct location leaf;

	read_registers(walk, raw);
	/* A 32-bit process has other registers and words, so only its leaf is certain. */
	int r = raw->abi == PERF_SAMPLE_REGS_ABI_64 ? follow_stack(walk) : add_frame(walk, &leaf);
	if (r == 0 && walk->depth == 0 && raw->is_of_crash && raw->abi == PERF_SAMPLE_REGS_ABI_64)
		r = follow_bad_call(walk);
	if (r < 0)
		return r;
	/* Under kernel frames, an address outside the mappings is one from before an exec. */
	if (walk->depth == 0)
		walk->frames[walk->depth++] = (struct frame){ NULL, walk->pc, FRAME_ANONYMOUS };
	return 0;
}

int unwind(struct code_source source, struct pool *pool, const struct process *process,
	   const struct raw_stack *raw, bool may_wait, struct stack **ret)
{
	struct frame frames[STACK_DEPTH_MAX];
	struct walk walk = {
		.locator = { source, &process->memory->space, may_wait },
		.frames = frames,
	};

	read_callchain(&walk, raw);
	if (raw->registers) {
		int r = add_user_frames(&walk, raw);
		if (r < 0)
			return r;
	} else {
		/* A kernel thread has no more to it. An exiting task had. */
		walk.whole = walk.depth > 0 && process->memory->space.n_mappings == 0;
	}

	struct stack *stack = pool_stack(pool, frames, walk.depth, !walk.whole);
	if (!stack)
		return -ENOMEM;
	*ret = stack;
	return 0;
}
