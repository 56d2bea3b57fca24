/*
 * Java frames in HotSpot on x86-64, from a copy of the stack and later reads of the JVM's memory.
 *
 * The stack says where each frame is, and what it was running. The memory is needed only for what
 * lasts: the sizes of compiled frames, what was inlined into them, and names and lines.
 */
#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "runtimes/hotspot/callers.h"
#include "runtimes/hotspot/interpreter.h"
#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/safepoints.h"
#include "runtimes/hotspot/scopes.h"
#include "runtimes/hotspot/turnover.h"
#include "runtimes/hotspot/version.h"

#define INTERPRETED_TRUST SECOND

/* For one walk. A frame that is not cached takes about 30. */
#define READS_MAX 20000

/* The frame of a stub that native code has called. */
#define UPCALL_FRAME_MAX (8 * KIB)

static int read_within_budget(void *context, uint64_t address, void *to, size_t size)
{
	struct hotspot_jvm *jvm = context;

	if (jvm->reads_left == 0)
		return -EDQUOT;
	jvm->reads_left--;
	if (remote_read(jvm->process, address, to, size))
		return 0;
	return jvm->process->is_gone ? -ESRCH : -EFAULT;
}

static void jvm_close(void *state)
{
	struct hotspot_jvm *jvm = state;

	hotspot_blobs_free(jvm);
	idmap_free_values(&jvm->methods);
	free(jvm->interpreter.codelets.items);
	free(jvm);
}
DEFINE_CLEANUP(struct hotspot_jvm *, jvm_close)

static int jvm_open(const struct image *image, void **ret_state)
{
	_cleanup_(jvm_closep) struct hotspot_jvm *jvm = calloc(1, sizeof(*jvm));
	if (!jvm)
		return -ENOMEM;
	jvm->process = image->memory;
	jvm->memory = (struct remote){ read_within_budget, jvm };
	jvm->reads_left = READS_MAX;

	int r = hotspot_layout_read(image, &jvm->layout);
	if (r == 0)
		r = hotspot_code_heaps_read(jvm);
	if (r == 0)
		r = hotspot_interpreter_read(jvm);
	if (r == 0 && !hotspot_turnover_is_visible(jvm))
		r = -EPROTO;
	if (r < 0)
		return jvm->process->is_gone ? -EAGAIN : r;
	jvm->call_stub_return = remote_word(&jvm->memory, jvm->layout.address.call_stub_return);
	hotspot_turnover_update(jvm);
	*ret_state = take_ptr(&jvm);
	return 0;
}

/* @method may be NULL. */
static void add_method(const struct hotspot_jvm *jvm, struct walk_answer *answer,
		       const struct hotspot_method *method, uint32_t bytecode_index,
		       bool is_inlined)
{
	if (method)
		walk_add_function(answer, hotspot_method_name(method),
				  hotspot_method_source(method),
				  hotspot_method_line(jvm, method, bytecode_index), is_inlined);
	else
		walk_add_unknown(answer);
}

static void add_stub(struct walk_answer *answer, const char *name)
{
	walk_add_function(answer, slice_of(name), (struct slice){ 0 }, 0, false);
}

static void add_interpreted(struct hotspot_walk *walk, const struct hotspot_frame *frame,
			    struct walk_answer *answer)
{
	struct hotspot_jvm *jvm = walk->jvm;
	uint64_t address = hotspot_stack_word(walk, frame->fp - HOTSPOT_METHOD),
		 pool_cache = hotspot_stack_word(walk, frame->fp - HOTSPOT_POOL_CACHE);
	/* Old methods are freed only some time after their collection, hence the second bound. */
	const struct hotspot_method *method =
		hotspot_method_at(jvm, address,
				  MAX(hotspot_old_methods_freed_at(jvm),
				      saturating_sub(jvm->time, INTERPRETED_TRUST)));

	if (method && method->pool_cache != pool_cache)
		method = hotspot_method_at(jvm, address, jvm->time);
	if (!method || method->pool_cache != pool_cache) {
		walk_add_unknown(answer);
		return;
	}

	/* The frame gets the bytecode's address from its register only before a call. */
	uint64_t index = hotspot_register(walk, frame, HOTSPOT_R13) - method->bytecodes;
	if (index >= method->n_bytecodes)
		index = hotspot_stack_word(walk, frame->fp - HOTSPOT_BYTECODE) - method->bytecodes;
	add_method(jvm, answer, method, (uint32_t)MIN(index, HOTSPOT_NO_BYTECODE), false);
}

/* A method's entry gets the method in %rbx. */
static void add_unfinished(struct hotspot_walk *walk, const struct hotspot_frame *frame,
			   struct walk_answer *answer)
{
	const struct hotspot_method *method = NULL;

	if (frame->callee == HOTSPOT_CALLEE_NONE &&
	    hotspot_codelet_at(walk->jvm, frame->pc) == HOTSPOT_CODELET_ENTRY)
		method = hotspot_method_at(walk->jvm, hotspot_register(walk, frame, HOTSPOT_RBX),
					   walk->jvm->time);
	if (method)
		add_method(walk->jvm, answer, method, 0, false);
	else
		add_stub(answer, "Interpreter");
}

static void add_compiled(struct hotspot_jvm *jvm, const struct hotspot_frame *frame,
			 struct hotspot_blob *blob, struct walk_answer *answer)
{
	const struct hotspot_blob_header *header = &blob->header;
	uint64_t offset = frame->pc - header->start;
	bool is_in_prologue = offset < header->frame_complete && !frame->is_at_call;

	if (blob->kind == HOTSPOT_BLOB_METHOD && !is_in_prologue && offset <= header->stubs) {
		const struct hotspot_site *site =
			frame->is_at_call ? hotspot_site_at(jvm, blob, frame->pc)
					  : hotspot_site_ahead(jvm, blob, frame->pc);

		if (!site && frame->is_at_call)
			walk_add_unknown(answer); /* For what may have been inlined. */
		for (uint32_t i = 0; site && i < site->n_scopes; i++)
			add_method(
				jvm, answer,
				hotspot_method_at(jvm, site->scopes[i].method, blob->first_read_at),
				site->scopes[i].bytecode_index, i + 1 < site->n_scopes);
		if (site && site->n_scopes > 0)
			return;
	}
	add_method(jvm, answer, hotspot_method_at(jvm, header->method, blob->first_read_at),
		   is_in_prologue ? 0 : HOTSPOT_NO_BYTECODE, false);
}

static void add_blob(struct hotspot_jvm *jvm, const struct hotspot_frame *frame,
		     struct walk_answer *answer)
{
	struct hotspot_blob *blob = hotspot_blob_at(jvm, frame->pc);

	if (!blob || !hotspot_blob_is_certain(jvm, blob))
		walk_add_unknown(answer);
	else if (blob->kind == HOTSPOT_BLOB_METHOD || blob->kind == HOTSPOT_BLOB_NATIVE_WRAPPER)
		add_compiled(jvm, frame, blob, answer);
	else if (blob->kind != HOTSPOT_BLOB_CONTINUATION || !frame->is_at_call)
		add_stub(answer, blob->name);
}

static void add_frame(struct hotspot_walk *walk, const struct hotspot_frame *frame,
		      struct walk_answer *answer)
{
	if (frame->follows_gap)
		walk_add_unknown(answer);
	switch (frame->kind) {
	case HOTSPOT_FRAME_BLOB:
		add_blob(walk->jvm, frame, answer);
		break;
	case HOTSPOT_FRAME_INTERPRETED:
		add_interpreted(walk, frame, answer);
		break;
	case HOTSPOT_FRAME_UNFINISHED:
		add_unfinished(walk, frame, answer);
		break;
	case HOTSPOT_FRAME_CALL_STUB:
		if (frame->is_first)
			add_stub(answer, "call_stub");
		break;
	}
}

/* Whether @frame hangs from %rbp, and native code has called it. */
static bool is_linked_to_native(struct hotspot_walk *walk, const struct hotspot_frame *frame)
{
	uint64_t size = frame->fp - frame->sp, pc = 0;

	if (frame->kind == HOTSPOT_FRAME_CALL_STUB)
		return true;

	/* The JVM itself uses some of the stubs that are meant for Java code. */
	if (!(hotspot_frame_is_in(frame, HOTSPOT_BLOB_UPCALL) && size <= UPCALL_FRAME_MAX) &&
	    !(hotspot_frame_is_in(frame, HOTSPOT_BLOB_STUB) && size == 0))
		return false;

	/* The entry barrier has -1 there, or an address on the stack. */
	return stack_copy_read(&walk->question->stack, frame->fp + 8, &pc) && (int64_t)pc > 0 &&
	       pc - frame->sp > WALK_STACK_MAX && !hotspot_is_in_code_cache(walk->jvm, pc);
}

/* Ends the answer if @frame's caller is native code. */
static bool leave_java(struct hotspot_walk *walk, const struct hotspot_frame *frame,
		       struct walk_answer *answer)
{
	if (is_linked_to_native(walk, frame))
		walk_resume(answer, frame->fp + 16, frame->fp + 8, frame->fp);
	else if (hotspot_frame_is_in(frame, HOTSPOT_BLOB_HELPER) && frame->is_first)
		walk_resume(answer, frame->sp + 8, frame->sp, SLOT_UNCHANGED);
	else
		return false;
	return true;
}

/* Whether the recorder has more of the stack, and @frame is near the end of this part. */
static bool is_for_next_question(const struct walk_question *question,
				 const struct hotspot_frame *frame)
{
	return question->stack.size >= WALK_STACK_MAX && frame->pc_slot != SLOT_UNCHANGED &&
	       frame->sp - question->stack.address > WALK_STACK_MAX / 4 * 3 &&
	       frame->kind != HOTSPOT_FRAME_CALL_STUB && !frame->follows_gap;
}

static void jvm_walk(void *state, const struct walk_question *question, struct walk_answer *answer)
{
	struct hotspot_jvm *jvm = state;
	struct hotspot_walk walk = { jvm, question };
	struct hotspot_frame frame = {
		.pc = question->pc,
		.sp = question->stack.address,
		.callee = question->interrupted ? HOTSPOT_CALLEE_NONE : HOTSPOT_CALLEE_OTHER,
		.is_first = true,
	};

	if (!hotspot_is_in_code_cache(jvm, frame.pc))
		return;
	jvm->time = question->time;
	jvm->reads_left = READS_MAX;
	jvm->n_walks++;
	hotspot_blobs_trim(jvm);
	hotspot_methods_trim(jvm);
	hotspot_turnover_update(jvm);

	frame.fp = hotspot_register(&walk, &frame, HOTSPOT_RBP);
	if (!hotspot_frame_identify(&walk, &frame)) {
		walk_add_unknown(answer);
		walk_end(answer, WALK_DEAD_END);
		return;
	}
	while (!answer->is_full) {
		struct hotspot_frame caller;

		add_frame(&walk, &frame, answer);
		if (leave_java(&walk, &frame, answer))
			return;
		if (!hotspot_find_caller(&walk, &frame, &caller)) {
			walk_end(answer, walk.is_out_of_stack ? WALK_OUT_OF_STACK : WALK_DEAD_END);
			return;
		}
		if (is_for_next_question(question, &caller)) {
			walk_resume(answer, caller.sp, caller.pc_slot, caller.fp_slot);
			return;
		}
		frame = caller;
	}
}

const struct runtime runtime_java = {
	.name = "java",
	.recognize = hotspot_recognize,
	.open = jvm_open,
	.walk = jvm_walk,
	.close = jvm_close,
};
