#include "unwind/refine.h"

#include "unwind/vdso-32.h"

/* Lends the mapping of code to which the word @offset bytes up the stack points, or NULL. */
static const struct mapping *code_on_stack(const struct walk *walk, uint64_t offset, uint64_t *ret)
{
	uint64_t sp;

	return registers_get(&walk->registers, walk->machine->stack_pointer, &sp) &&
			       stack_copy_read(&walk->copy, sp + offset, ret)
		       ? locate_mapping(&walk->locator, *ret)
		       : NULL;
}

/*
 * With -X perf, CPython's interpreter calls itself through stubs in read-only anonymous memory.
 * Each takes one word of the stack, and keeps no frame pointer.
 */
static bool is_interpreter_stub(const struct walk *walk, const struct frame *callee)
{
	const uint64_t *values = walk->registers.values;
	uint64_t address;

	if (walk->interrupted || callee->kind != FRAME_FILE || walk->locator.mapping->file ||
	    walk->locator.mapping->perms & PERM_WRITE ||
	    values[walk->machine->frame_pointer] == values[walk->machine->stack_pointer])
		return false;

	const struct mapping *caller = code_on_stack(walk, walk->copy.word_size, &address);
	return caller && caller->file == callee->file;
}

/*
 * A function that keeps no frame pointer has its return address below the next frame record. In one
 * that does keep it, an address there can be left over, so this is no more than a doubt. It is
 * raised only for a leaf: further up, it would mark a fifth of the frames of a JVM that keeps them
 * all.
 */
static bool may_be_frameless(const struct walk *walk)
{
	const uint64_t *values = walk->registers.values;
	uint64_t size = saturating_sub(values[walk->machine->frame_pointer],
				       values[walk->machine->stack_pointer]);
	uint64_t address;

	for (uint64_t at = 0; at < MIN(size, walk->copy.size); at += walk->copy.word_size)
		if (code_on_stack(walk, at, &address))
			return true;
	return false;
}

/*
 * Nothing is known of the function, and it may have no frame. A return address on top of the stack
 * is then its own; but in a frame it can be left over. Code that has rules, in the same file, is
 * likely to have called assembly. Returns 1 for that, 0, or as locate() does.
 */
static int is_called_by_neighbour(struct walk *walk, const struct frame *frame, uint64_t caller)
{
	struct location location;

	int r = locate(&walk->locator, caller - 1, &location);
	return r <= 0 ? r : location.frame.file == frame->file && location.rule->kind == RULE_CALL;
}

/*
 * Until a function makes a call, the link register has its return address, and afterwards one
 * within itself. In the first case it may have no frame record, and the frame pointer is then its
 * caller's.
 */
static int refine_by_link_register(struct walk *walk, struct location *location, struct rule *room)
{
	const uint64_t *values = walk->registers.values;
	uint64_t link = strip_signature(values[walk->machine->return_address]), next, recorded;
	unsigned kind = location->rule->kind;
	struct location linked;

	if (!walk->interrupted || (kind != RULE_UNKNOWN && kind != RULE_SKIP))
		return 0;
	*room = (struct rule){ .kind = RULE_UNKNOWN, .has_frame_pointer = true };
	location->rule = room;
	if (read_frame_record(walk, values[walk->machine->frame_pointer], &next, &recorded) &&
	    strip_signature(recorded) == link)
		return 0;

	int r = locate(&walk->locator, link - 1, &linked);
	if (r < 0)
		return r;

	bool is_elsewhere = r > 0 && (linked.frame.file != location->frame.file ||
				      linked.rule->kind == RULE_CALL ||
				      (linked.rule->kind == RULE_GUESS && kind == RULE_UNKNOWN));
	room->kind = is_elsewhere ? RULE_LINK : RULE_SKIP;
	return 0;
}

int refine_rule(struct walk *walk, struct location *location, struct rule *room)
{
	const struct frame *frame = &location->frame,
			   *callee =
				   &walk->list->frames[walk->list->depth - 1 - !walk->interrupted];
	const struct rule *rule = location->rule;
	uint64_t caller;

	if (!walk->machine->call_size)
		return refine_by_link_register(walk, location, room);
	if (rule->kind == RULE_GUESS && rule->has_frame_pointer && !walk->interrupted) {
		*room = (struct rule){ .kind = RULE_UNKNOWN, .has_frame_pointer = true };
	} else if (rule->kind != RULE_UNKNOWN || rule->has_frame_pointer) {
		return 0;
	} else if (frame->kind == FRAME_ANONYMOUS) {
		if (is_interpreter_stub(walk, callee))
			rule_set_frame_size(room, walk->machine, walk->machine->word_size);
		else if (walk->interrupted && may_be_frameless(walk))
			*room = (struct rule){ .kind = RULE_SKIP, .has_frame_pointer = true };
		else
			return 0;
	} else if (walk->machine == architecture_32 && file_is_named(frame->file, "[vdso]")) {
		if (callee->file != frame->file)
			vdso_32_signal_rule(&walk->registers, &walk->copy, room);
		else if (!walk->interrupted ||
			 !vdso_32_system_call_rule(&walk->registers, &walk->copy, room))
			return 0;
	} else if (walk->interrupted && code_on_stack(walk, 0, &caller)) {
		int r = is_called_by_neighbour(walk, frame, caller);

		if (r < 0)
			return r;
		*room = (struct rule){ .kind = RULE_SKIP, .has_frame_pointer = true };
		if (r > 0)
			rule_set_frame_size(room, walk->machine, 0);
	} else {
		return 0;
	}
	location->rule = room;
	return 0;
}
