#include "runtimes/hotspot/callers.h"

#include "runtimes/hotspot/instructions.h"

#define FRAMES_CHECKED 3

/* Compiled code calls with its stack pointer at a multiple of this. */
#define STACK_ALIGNMENT 16

/* A collector's barrier saves the live registers below the frame. */
#define SURPLUS_MAX 512
#define ADAPTER_SURPLUS_MAX 24
#define STUB_FRAME_MAX (8 * KIB)

/* An adapter copies the arguments that do not fit in registers. */
#define USUAL_ARGUMENTS_SIZE 128

struct hotspot_search {
	struct hotspot_walk *walk;
	const struct hotspot_frame *frame;
	struct hotspot_frame found;
};

static enum hotspot_callee as_callee(const struct hotspot_frame *frame)
{
	bool is_stub = hotspot_frame_is_in(frame, HOTSPOT_BLOB_STUB);

	return is_stub ? HOTSPOT_CALLEE_OTHER : HOTSPOT_CALLEE_JAVA;
}

/* The caller, if its return address is at @slot and its %rbp is still in the register. */
static struct hotspot_frame returning_at(struct hotspot_walk *walk,
					 const struct hotspot_frame *frame, uint64_t slot)
{
	return (struct hotspot_frame){
		.pc = hotspot_stack_word(walk, slot),
		.pc_slot = slot,
		.sp = slot + 8,
		.fp = frame->fp,
		.fp_slot = frame->fp_slot,
		.callee = as_callee(frame),
	};
}

/* The caller, if its %rbp is at @slot and its return address follows. */
static struct hotspot_frame linked_at(struct hotspot_walk *walk, const struct hotspot_frame *frame,
				      uint64_t slot)
{
	struct hotspot_frame caller = returning_at(walk, frame, slot + 8);

	caller.fp = hotspot_stack_word(walk, slot);
	caller.fp_slot = slot;
	return caller;
}

static uint64_t fixed_link(const struct hotspot_frame *frame)
{
	return frame->sp + frame->header.frame_size - 16;
}

static bool is_fp_within(const struct hotspot_frame *frame, uint64_t size)
{
	return frame->fp - frame->sp <= size;
}

/* False if it takes a search. */
static bool plain_caller(struct hotspot_walk *walk, const struct hotspot_frame *frame,
			 struct hotspot_frame *ret)
{
	if (frame->kind == HOTSPOT_FRAME_INTERPRETED) {
		/* Its locals have extended the caller's frame. */
		*ret = linked_at(walk, frame, frame->fp);
		ret->sp = hotspot_stack_word(walk, frame->fp - HOTSPOT_CALLER_SP);
	} else if (hotspot_frame_is_in(frame, HOTSPOT_BLOB_METHOD) && frame->is_at_call) {
		*ret = linked_at(walk, frame, fixed_link(frame));
	} else {
		return false;
	}
	return true;
}

static bool leads_on(struct hotspot_walk *walk, struct hotspot_frame frame)
{
	/* Running out of things to check does not count against it. */
	struct hotspot_walk ahead = { walk->jvm, walk->question };
	struct hotspot_frame caller;

	for (unsigned i = 0; i < FRAMES_CHECKED && plain_caller(&ahead, &frame, &caller); i++) {
		if (!hotspot_frame_identify(&ahead, &caller))
			return ahead.is_out_of_stack || ahead.is_blind;
		frame = caller;
	}
	return true;
}

/* An old return address can come with the %rbp of a frame that is still there, further up. */
static bool is_just_above(struct hotspot_walk *walk, const struct hotspot_frame *caller)
{
	if (caller->kind != HOTSPOT_FRAME_INTERPRETED || !caller->is_at_call)
		return true;

	uint64_t last_sp = hotspot_frame_last_sp(walk, caller);
	return last_sp == 0 ? caller->callee != HOTSPOT_CALLEE_JAVA
			    : last_sp + 16 - caller->sp <= USUAL_ARGUMENTS_SIZE;
}

/* Once a try could not be judged, a later one might pass over the true caller. */
static bool try_caller(struct hotspot_search *search, struct hotspot_frame caller)
{
	struct hotspot_walk *walk = search->walk;

	if (walk->is_blind || walk->is_out_of_stack || !hotspot_frame_identify(walk, &caller) ||
	    !is_just_above(walk, &caller) || !leads_on(walk, caller))
		return false;
	search->found = caller;
	return true;
}

static bool try_return_at(struct hotspot_search *search, uint64_t slot)
{
	return try_caller(search, returning_at(search->walk, search->frame, slot));
}

static bool try_link_at(struct hotspot_search *search, uint64_t slot)
{
	return try_caller(search, linked_at(search->walk, search->frame, slot));
}

/* Whether the caller that has been found calls some other compiled method there. */
static bool calls_another(struct hotspot_search *search)
{
	struct hotspot_jvm *jvm = search->walk->jvm;
	const struct hotspot_frame *caller = &search->found;

	if (!hotspot_frame_is_in(caller, HOTSPOT_BLOB_METHOD))
		return false;

	const struct hotspot_blob *target =
		hotspot_blob_at(jvm, hotspot_call_target(&jvm->memory, caller->pc));
	return target && target->kind == HOTSPOT_BLOB_METHOD &&
	       target->header.start != caller->header.start &&
	       target->header.method != search->frame->header.method;
}

static bool search_past_surplus(struct hotspot_search *search, uint64_t surplus)
{
	struct hotspot_walk *walk = search->walk;
	uint64_t first = align_up(fixed_link(search->frame) + surplus, STACK_ALIGNMENT);
	bool has_passed_code = false;

	for (uint64_t slot = first; slot - first <= SURPLUS_MAX; slot += STACK_ALIGNMENT) {
		if (try_link_at(search, slot) && !calls_another(search)) {
			search->found.follows_gap = has_passed_code;
			return true;
		}
		has_passed_code |=
			hotspot_is_in_code_cache(walk->jvm, hotspot_stack_word(walk, slot + 8));
	}
	return false;
}

static bool search_from_compiled(struct hotspot_search *search)
{
	const struct hotspot_frame *frame = search->frame;
	struct hotspot_stance stance =
		hotspot_stance_at(&search->walk->jvm->memory, frame->pc, frame->header.frame_size);

	if (frame->callee != HOTSPOT_CALLEE_NONE)
		return search_past_surplus(search, stance.surplus);

	/* Before the prologue and after the epilogue, there is only the return address. */
	if (frame->sp % STACK_ALIGNMENT != 0)
		return try_return_at(search, frame->sp) ||
		       search_past_surplus(search, stance.surplus);
	if (stance.phase == HOTSPOT_PHASE_UNSAVED && try_return_at(search, fixed_link(frame) + 8))
		return true;
	if (stance.phase == HOTSPOT_PHASE_PUSHED && try_link_at(search, frame->sp))
		return true;
	if (stance.phase != HOTSPOT_PHASE_UNREAD)
		return search_past_surplus(search, stance.surplus);

	/* Without the code, either is possible. The higher one is a true frame in both cases. */
	struct hotspot_walk aside = *search->walk;
	struct hotspot_search pushed = { &aside, frame };
	bool may_be_pushed = try_link_at(&pushed, frame->sp);

	if (try_link_at(search, fixed_link(frame))) {
		search->found.follows_gap = may_be_pushed;
		return true;
	}
	search->found = pushed.found;
	return may_be_pushed && !search->walk->is_blind;
}

/* For code that starts with "push %rbp; mov %rsp, %rbp", and keeps the stack aligned. */
static bool search_from_wrapper(struct hotspot_search *search)
{
	const struct hotspot_frame *frame = search->frame;

	if (frame->callee == HOTSPOT_CALLEE_NONE) {
		if (frame->sp % STACK_ALIGNMENT != 0 && try_return_at(search, frame->sp))
			return true;
		if (hotspot_stack_word(search->walk, frame->sp) == frame->fp &&
		    try_link_at(search, frame->sp))
			return true;
	}
	if (is_fp_within(frame, frame->header.frame_size + SURPLUS_MAX) &&
	    frame->fp >= fixed_link(frame))
		return try_link_at(search, frame->fp);
	return try_link_at(search, fixed_link(frame));
}

/* While arguments are moved, the caller's stack pointer is kept in one of these registers. */
static bool try_moved(struct hotspot_search *search, struct hotspot_frame caller)
{
	static const uint8_t keepers[] = { HOTSPOT_R13, HOTSPOT_RBX, HOTSPOT_R11 };
	const struct hotspot_frame *frame = search->frame;

	for (size_t i = 0; i < ARRAY_SIZE(keepers); i++) {
		struct hotspot_frame moved = caller;

		moved.sp = hotspot_register(search->walk, frame, keepers[i]);
		if (moved.sp - frame->sp <= STUB_FRAME_MAX && try_caller(search, moved))
			return true;
	}
	return try_caller(search, caller);
}

/* For code between two Java frames. It may hold the return address in a register. */
static bool search_from_adapter(struct hotspot_search *search)
{
	static const uint8_t keepers[] = { HOTSPOT_RAX, HOTSPOT_R13, HOTSPOT_RDI };
	struct hotspot_walk *walk = search->walk;
	const struct hotspot_frame *frame = search->frame;
	struct hotspot_frame caller = returning_at(walk, frame, frame->sp);

	/* To call the JVM, it saves its stack pointer, and then all registers. */
	uint64_t saved = hotspot_register(walk, frame, HOTSPOT_R13);
	if (try_moved(search, caller) ||
	    (saved - frame->sp <= STUB_FRAME_MAX && try_return_at(search, saved)))
		return true;

	caller.sp = frame->sp;
	caller.pc_slot = SLOT_UNCHANGED;
	for (size_t i = 0; frame->callee == HOTSPOT_CALLEE_NONE && i < ARRAY_SIZE(keepers); i++) {
		caller.pc = hotspot_register(walk, frame, keepers[i]);
		if (try_moved(search, caller))
			return true;
	}

	/* It may have aligned the stack for a call, or pushed registers for a barrier. */
	for (uint64_t offset = 8; offset <= ADAPTER_SURPLUS_MAX; offset += 8)
		if (try_return_at(search, frame->sp + offset))
			return true;
	return false;
}

static bool search_from_unfinished(struct hotspot_search *search)
{
	struct hotspot_walk *walk = search->walk;
	const struct hotspot_frame *frame = search->frame;

	/* A caller that passes no arguments is no larger than a new frame, but it is in a call. */
	if (frame->fp != frame->sp && is_fp_within(frame, HOTSPOT_MONITORS) &&
	    (is_fp_within(frame, HOTSPOT_LAST_SP - 8) || !hotspot_frame_last_sp(walk, frame))) {
		struct hotspot_frame caller = linked_at(walk, frame, frame->fp);

		caller.sp = hotspot_stack_word(walk, frame->fp - HOTSPOT_CALLER_SP);
		return caller.sp > frame->fp && try_caller(search, caller);
	}
	if (frame->fp == frame->sp || hotspot_stack_word(walk, frame->sp) == frame->fp)
		if (try_moved(search, linked_at(walk, frame, frame->sp)))
			return true;
	return search_from_adapter(search);
}

/* Tries @slot if the call before the address that is there goes to the stub's own blob. */
static bool try_call_of_stub(struct hotspot_search *search, uint64_t slot)
{
	struct hotspot_jvm *jvm = search->walk->jvm;
	const struct hotspot_frame *frame = search->frame;
	uint64_t pc = 0;

	stack_copy_read(&search->walk->question->stack, slot, &pc);
	return hotspot_is_in_code_cache(jvm, pc) &&
	       hotspot_call_target(&jvm->memory, pc) - frame->header.start < frame->header.size &&
	       ((slot > frame->sp && try_link_at(search, slot - 8)) || try_return_at(search, slot));
}

static bool search_from_stub(struct hotspot_search *search)
{
	const struct hotspot_frame *frame = search->frame;
	bool has_size = frame->header.frame_size >= 16,
	     is_leaf = frame->callee == HOTSPOT_CALLEE_NONE;

	if (has_size && !is_leaf && try_link_at(search, fixed_link(frame)))
		return true;
	if (is_fp_within(frame, STUB_FRAME_MAX) && try_call_of_stub(search, frame->fp + 8))
		return true;
	for (uint64_t offset = 0; offset <= SURPLUS_MAX; offset += 8)
		if (try_call_of_stub(search, frame->sp + offset))
			return true;

	/* It was jumped to, or the call has been patched since. */
	if (has_size && frame->fp == fixed_link(frame))
		return try_link_at(search, frame->fp);
	if (is_leaf && hotspot_stack_word(search->walk, frame->sp) == frame->fp &&
	    try_link_at(search, frame->sp))
		return true;

	uint64_t surplus = hotspot_stance_at(&search->walk->jvm->memory, frame->pc, 0).surplus;
	if (surplus <= SURPLUS_MAX && try_return_at(search, frame->sp + surplus) &&
	    (search->found.is_at_call || search->found.kind == HOTSPOT_FRAME_INTERPRETED))
		return true;
	if (has_size && try_link_at(search, fixed_link(frame)) && search->found.is_at_call)
		return true;

	/* %rbp may belong to a frame further up. */
	if (!is_fp_within(frame, STUB_FRAME_MAX) || !try_link_at(search, frame->fp))
		return false;
	search->found.follows_gap = true;
	return true;
}

static bool search_caller(struct hotspot_search *search)
{
	const struct hotspot_frame *frame = search->frame;

	if (frame->kind == HOTSPOT_FRAME_UNFINISHED)
		return search_from_unfinished(search);
	switch (frame->blob_kind) {
	case HOTSPOT_BLOB_METHOD:
		return search_from_compiled(search);
	case HOTSPOT_BLOB_NATIVE_WRAPPER: /* Those of method handles only jump. */
		return frame->header.frame_size ? search_from_wrapper(search)
						: search_from_adapter(search);
	case HOTSPOT_BLOB_ADAPTER:
		return search_from_adapter(search);
	case HOTSPOT_BLOB_CONTINUATION:
		/* The older frames of the virtual thread are in the heap. %rbp is its entry's. */
		if (!is_fp_within(frame, WALK_STACK_MAX) || !try_link_at(search, frame->fp))
			return false;
		search->found.follows_gap = true;
		return true;
	default:
		return search_from_stub(search);
	}
}

bool hotspot_find_caller(struct hotspot_walk *walk, const struct hotspot_frame *frame,
			 struct hotspot_frame *ret)
{
	struct hotspot_search search = { walk, frame };

	if (plain_caller(walk, frame, ret))
		return hotspot_frame_identify(walk, ret);
	if (!search_caller(&search))
		return false;
	*ret = search.found;
	return true;
}
