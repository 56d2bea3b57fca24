/*
 * Each step follows the object's rule or, where it has none, the frame pointer. Both read only the
 * copy of the stack. Beyond that, the kernel's own walk along the frame pointers takes over, for
 * as long as no rule says that a function keeps none. A stack ends early rather than go wrong.
 */
#include "unwind/unwind.h"

#include <linux/perf_event.h>

#include "unwind/refine.h"

/* A read that is further than this beyond the copy was misled, and no deeper copy would help. */
#define FRAME_SIZE_MAX (2 * MIB)

/* Of steps down to another stack, which could go round in circles. */
#define STACK_CHANGES_MAX 8

static void walk_done(struct walk *walk)
{
	function_unref(walk->unknown);
	function_unref(walk->too_deep);
}

static void push(struct walk *walk, struct frame frame)
{
	walk->list->stack_pointers[walk->list->depth] = 0;
	walk->list->frames[walk->list->depth++] = frame;
}

static int add_label(struct walk *walk, struct runtime_function **label, const char *name)
{
	if (!*label)
		*label = pool_label(walk->pool, name);
	push(walk, (struct frame){ .kind = FRAME_SYMBOLIC, .function = *label });
	return *label ? 0 : -ENOMEM;
}

static void read_callchain(struct walk *walk, const struct raw_stack *raw)
{
	const struct code_source *source = &walk->locator.source;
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
			   walk->list->depth < STACK_DEPTH_MAX / 2) {
			address -= walk->list->depth > 0;
			push(walk, source->kernel_frame(source->context, address));
		}
	}
}

static void read_registers(struct walk *walk, const struct raw_stack *raw)
{
	uint64_t mask = UINT64_MAX >> (64 - 8 * walk->machine->word_size);

	for (unsigned i = 0; i < walk->machine->n_registers; i++)
		registers_set(&walk->registers, i,
			      raw->registers[walk->machine->sample_position[i]] & mask);
	walk->pc = raw->registers[walk->machine->sample_pc] & mask;
	walk->interrupted = true;
	walk->chain_start = walk->registers.values[walk->machine->frame_pointer];
	walk->copy = (struct stack_copy){
		.address = walk->registers.values[walk->machine->stack_pointer],
		.bytes = raw->bytes,
		.size = raw->size,
		.word_size = walk->machine->word_size,
		.pages = raw->pages,
		.n_pages = raw->n_pages,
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
	if (registers_get(&walk->registers, rule->cfa_register, ret)) {
		*ret += (uint64_t)rule->cfa_operand;
		return true;
	}
	/* The stack pointer was lost on the way, but the rule says where the frame record lies. */
	for (unsigned i = 0; rule->has_frame_pointer && i < rule->n_recoveries; i++) {
		if (rule->recoveries[i].target == walk->machine->frame_pointer &&
		    registers_get(&walk->registers, walk->machine->frame_pointer, ret)) {
			*ret -= (uint64_t)rule->recoveries[i].operand;
			return true;
		}
	}
	return false;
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
	/* An epilogue has popped it already; on x86, compilers do not say so. */
	return address < walk->copy.address && walk->interrupted && walk->machine->call_size &&
	       walk->machine->callee_saved >> recovery->target & 1 &&
	       registers_get(&walk->registers, recovery->target, ret);
}

/* Callers lie higher on the stack, so no walk goes round in circles. */
static bool makes_progress(const struct walk *walk, uint64_t next_sp)
{
	uint64_t sp = walk->registers.values[walk->machine->stack_pointer];

	return next_sp > sp || (next_sp == sp && walk->interrupted);
}

static void note_missed_read(struct walk *walk, uint64_t address)
{
	uint64_t sp = walk->registers.values[walk->machine->stack_pointer];

	walk->list->ran_out |= address - sp < FRAME_SIZE_MAX && walk->copy.size > 0;
}

/* A step that fails changes no register. */
static bool step_by_rule(struct walk *walk, const struct location *location)
{
	const struct rule *rule = location->rule;
	uint32_t caller_bit = 1U << walk->machine->return_address;
	uint64_t cfa, values[REGISTERS_MAX],
		caller = walk->registers.values[walk->machine->return_address];

	if (!find_cfa(walk, location, &cfa) ||
	    (rule->kind != RULE_SIGNAL && !makes_progress(walk, cfa)))
		return false;

	uint32_t known = walk->registers.known & (walk->machine->callee_saved | caller_bit);
	for (unsigned i = 0; i < rule->n_recoveries; i++) {
		uint32_t bit = 1U << rule->recoveries[i].target;

		values[i] = 0;
		if (recover(walk, location, &rule->recoveries[i], cfa, &values[i]))
			known |= bit;
		else
			known &= ~bit;
		if (bit == caller_bit)
			caller = values[i];
	}
	if (!(known & caller_bit)) {
		note_missed_read(walk, cfa);
		return false;
	}
	/* With a link register, a signal's frame has the stack pointer, and then the pc. */
	if (rule->kind == RULE_SIGNAL && !walk->machine->call_size &&
	    !read_frame_record(walk, cfa + walk->copy.word_size * walk->machine->stack_pointer,
			       &cfa, &caller))
		return false;
	caller = strip_signature(caller);
	if (rule->kind == RULE_GUESS && !locate_mapping(&walk->locator, caller))
		return false;

	for (unsigned i = 0; i < rule->n_recoveries; i++)
		walk->registers.values[rule->recoveries[i].target] = values[i];
	walk->interrupted = rule->kind == RULE_SIGNAL;
	walk->registers.known = walk->interrupted ? known : known & ~caller_bit;
	registers_set(&walk->registers, walk->machine->stack_pointer, cfa);
	walk->pc = caller;
	walk->linked = false;
	return true;
}

static bool step_by_frame_pointer(struct walk *walk, bool may_change_stacks)
{
	uint64_t record, link, pc;

	if (!registers_get(&walk->registers, walk->machine->frame_pointer, &record) ||
	    record % walk->copy.word_size != 0)
		return false;
	if (record < walk->registers.values[walk->machine->stack_pointer]) {
		if (!may_change_stacks || walk->stack_changes == STACK_CHANGES_MAX ||
		    !stack_copy_page(&walk->copy, record))
			return false;
		walk->stack_changes++;
	}
	if (!read_frame_record(walk, record, &link, &pc)) {
		note_missed_read(walk, record);
		return false;
	}

	walk->registers.known = 0;
	registers_set(&walk->registers, walk->machine->frame_pointer, link);
	registers_set(&walk->registers, walk->machine->stack_pointer,
		      record + 2 * walk->copy.word_size);
	/* Unless the call pushed half of the record, that is only a lower bound. */
	if (walk->machine->call_size == 0)
		walk->registers.known &= ~(1U << walk->machine->stack_pointer);
	walk->pc = strip_signature(pc);
	walk->interrupted = false;
	walk->linked = true;
	return true;
}

/* How much of the stack the function has taken is not known. */
static void step_by_link_register(struct walk *walk)
{
	walk->pc = strip_signature(walk->registers.values[walk->machine->return_address]);
	walk->registers.known &= 1U << walk->machine->frame_pointer;
	walk->interrupted = walk->linked = false;
}

/* Adds the frame at @pc. Returns as locate() does. */
static int add_frame(struct walk *walk, struct location *ret)
{
	if (walk->list->depth >= FRAME_LIST_ROOM) {
		walk->list->ran_out = true;
		return 0;
	}

	int r = locate(&walk->locator, walk->pc - !walk->interrupted, ret);
	if (r <= 0)
		return r;
	/* A handler returns to the first instruction of the trampoline, which made no call. */
	if (ret->rule->kind == RULE_SIGNAL && !walk->interrupted)
		ret->frame.address++;
	push(walk, ret->frame);
	registers_get(&walk->registers, walk->machine->stack_pointer,
		      &walk->list->stack_pointers[walk->list->depth - 1]);
	walk->list->whole = ret->rule->kind == RULE_ROOT;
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

	if (!registers_get(&walk->registers, walk->machine->frame_pointer, &wanted))
		return false;
	for (size_t i = 0; i < walk->chain_size; i++) {
		if (!read_frame_record(walk, record, &link, &pc)) {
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
		walk->pc = strip_signature(walk->chain[i]);
		int r = add_frame(walk, &location);
		if (r <= 0 || !may_use_frame_pointer(location.rule))
			return r;
		if (location.rule->kind == RULE_SKIP &&
		    add_label(walk, &walk->unknown, UNKNOWN_CALLER_LABEL) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* The run's frames take the place of the last one. */
static int add_run(struct walk *walk, const struct language_run *run)
{
	struct frame_list *list = walk->list;
	struct location location;

	list->depth -= run->n > 0;
	for (size_t i = 0; i < run->n; i++) {
		int r = run->frames[i].kind == FRAME_ANONYMOUS
				? locate(&walk->locator, run->frames[i].address, &location)
				: 0;
		if (r < 0)
			return r;
		if (list->depth == FRAME_LIST_ROOM) {
			list->ran_out = true;
			return 0;
		}
		push(walk, r > 0 ? location.frame : run->frames[i]);
	}
	list->whole = run->end == RUN_AT_ROOT;
	list->ran_out |= run->end == RUN_OUT_OF_ROOM;
	if (run->end != RUN_RESUMES)
		return 0;

	walk->registers.known = 0;
	registers_set(&walk->registers, walk->machine->stack_pointer, run->stack_pointer);
	if (run->has_frame_pointer)
		registers_set(&walk->registers, walk->machine->frame_pointer, run->frame_pointer);
	walk->pc = strip_signature(run->pc);
	walk->interrupted = walk->linked = false;
	return 1;
}

/* Where no table has a rule, a language's runtime may know the way. Returns as its walk() does. */
static int ask_languages(const struct walk *walk, const struct location *location,
			 struct language_run *ret)
{
	const struct language_source *languages = walk->locator.source.languages;
	const struct unwind_point point = { &location->frame, walk->pc, walk->interrupted,
					    &walk->registers, &walk->copy };
	unsigned kind = location->rule->kind;

	if (!languages || walk->machine != &architecture || kind == RULE_CALL ||
	    kind == RULE_SIGNAL || kind == RULE_ROOT ||
	    !(walk->registers.known >> architecture.stack_pointer & 1))
		return 0;
	return languages->walk(languages->context, &point, ret);
}

static int follow_stack(struct walk *walk)
{
	for (;;) {
		union rule_buffer refined;
		struct location location;
		int r = add_frame(walk, &location);
		if (r <= 0)
			return r;

		struct language_run run;
		r = ask_languages(walk, &location, &run);
		if (r > 0) {
			r = add_run(walk, &run);
			if (r > 0)
				continue;
			return r;
		}
		r = r ?: refine_rule(walk, &location, &refined.rule);
		if (r < 0)
			return r;

		unsigned kind = location.rule->kind;
		if (kind == RULE_LINK) {
			step_by_link_register(walk);
			continue;
		}
		if ((kind == RULE_CALL || kind == RULE_SIGNAL || kind == RULE_GUESS) &&
		    step_by_rule(walk, &location))
			continue;
		if (!may_use_frame_pointer(location.rule))
			return 0;
		/* By the ABI, the outermost frame clears the frame pointer. */
		if (walk->linked && location.frame.kind == FRAME_FILE && kind == RULE_UNKNOWN &&
		    walk->registers.values[walk->machine->frame_pointer] == 0) {
			walk->list->whole = true;
			return 0;
		}
		if (kind == RULE_SKIP && add_label(walk, &walk->unknown, UNKNOWN_CALLER_LABEL) < 0)
			return -ENOMEM;
		if (!step_by_frame_pointer(walk, location.rule->changes_stacks))
			return follow_chain(walk);
	}
}

/* A call through a bad pointer has left its return address, and done nothing else. */
static int follow_bad_call(struct walk *walk)
{
	uint64_t *values = walk->registers.values, caller = values[walk->machine->return_address];

	push(walk, (struct frame){ NULL, walk->pc, FRAME_ANONYMOUS });
	if (walk->machine->call_size &&
	    !stack_copy_read(&walk->copy, values[walk->machine->stack_pointer], &caller))
		return 0;
	values[walk->machine->stack_pointer] += walk->machine->call_size;
	walk->pc = strip_signature(caller);
	walk->interrupted = false;
	return follow_stack(walk);
}

static int add_user_frames(struct walk *walk, const struct raw_stack *raw)
{
	struct location leaf;

	walk->locator.machine =
		raw->abi == PERF_SAMPLE_REGS_ABI_64 ? &architecture : architecture_32;
	walk->machine = walk->locator.machine ?: &architecture;
	read_registers(walk, raw);

	int r = walk->locator.machine ? follow_stack(walk) : add_frame(walk, &leaf);
	if (r == 0 && walk->list->depth == 0 && raw->is_of_crash && walk->locator.machine)
		r = follow_bad_call(walk);
	if (r < 0)
		return r;
	/* Under kernel frames, an address outside the mappings is one from before an exec. */
	if (walk->list->depth == 0)
		push(walk, (struct frame){ NULL, walk->pc, FRAME_ANONYMOUS });
	if (!walk->list->whole && walk->list->depth > 1 &&
	    frame_is_label(&walk->list->frames[walk->list->depth - 1], UNKNOWN_CALLER_LABEL))
		walk->list->depth--;

	const struct language_source *languages = walk->locator.source.languages;
	r = languages ? languages->splice(languages->context, walk->list) : 0;
	if (r < 0 || walk->list->whole)
		return r;
	return walk->list->ran_out ? add_label(walk, &walk->too_deep, TOO_DEEP_LABEL) : 0;
}

int unwind(struct code_source source, struct pool *pool, const struct process *process,
	   const struct raw_stack *raw, bool may_wait, struct stack **ret)
{
	struct frame_list list;
	_cleanup_(walk_done) struct walk walk = {
		.locator = { source, process, .may_wait = may_wait },
		.pool = pool,
		.list = &list,
	};

	list.depth = 0;
	list.whole = list.ran_out = false;
	read_callchain(&walk, raw);
	if (raw->registers) {
		int r = add_user_frames(&walk, raw);
		if (r < 0)
			return r;
	} else {
		/* A kernel thread has no more to it. An exiting task had. */
		list.whole = list.depth > 0 && process->memory->space.n_mappings == 0;
	}

	struct stack *stack = pool_stack(pool, list.frames, list.depth, !list.whole);
	if (!stack)
		return -ENOMEM;
	*ret = stack;
	return 0;
}
