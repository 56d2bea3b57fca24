#include "runtimes/v8/frames.h"

#include "runtimes/v8/code.h"
#include "runtimes/v8/notes.h"
#include "runtimes/v8/positions.h"
#include "runtimes/v8/sites.h"

#define WORD sizeof(uint64_t)

/* DWARF's numbers. */
enum {
	REGISTER_FRAME = 6,
	REGISTER_BYTECODE_OFFSET = 9,
	REGISTER_BYTECODE = 12,
};

#define MARKER_MAX 126
#define FRAME_SIZE_MAX (2 * MIB)
#define CODE_RANGE_SIZE (512 * MIB)

/* What code without a frame may have pushed on top of its return address. */
#define PUSHED_WORDS_MAX 48

#define SLOT(field) ((int)offsetof(struct v8_frame_words, field) - (int)V8_FRAME_WORDS_BELOW)

enum v8_frame_kind {
	V8_FRAME_FOREIGN,
	V8_FRAME_UNCOPIED,
	V8_FRAME_UNFINISHED, /* Its prologue or its epilogue has been interrupted. */
	V8_FRAME_MARKED,
	V8_FRAME_FUNCTION,
};

struct v8_walker {
	struct v8_heap *heap;
	const struct walk_question *question;
	struct walk_answer *answer;
	struct v8_notes *notes;

	uint64_t pc, sp, fp;
	uint64_t pc_slot, fp_slot;
	bool interrupted;
	bool has_pc; /* It is lost if code without a frame holds its return address elsewhere. */

	/* Of the frame at @fp. */
	enum v8_frame_kind kind;
	uint64_t marker;
	const struct raw_v8_note *note;
	const struct v8_function *function;
};

/* It is 0 unless the word is part of the stack. */
static uint64_t frame_word(const struct v8_walker *walker, int slot)
{
	uint64_t address = walker->fp + (uint64_t)slot, word;

	return address >= walker->sp && stack_copy_read(&walker->question->stack, address, &word)
		       ? word
		       : 0;
}

static bool is_at_leaf(const struct v8_walker *walker)
{
	return walker->question->interrupted && walker->fp_slot == SLOT_UNCHANGED;
}

static uint64_t leaf_register(const struct v8_walker *walker, unsigned number)
{
	uint64_t value = 0;

	if (is_at_leaf(walker))
		registers_get(&walker->question->registers, number, &value);
	return value;
}

static enum v8_frame_kind classify_frame(const struct v8_walker *walker)
{
	uint64_t height = walker->fp - walker->sp, word;

	if (height > FRAME_SIZE_MAX || walker->fp % WORD != 0)
		return V8_FRAME_FOREIGN;
	if (!stack_copy_read(&walker->question->stack, walker->fp + WORD, &word))
		return V8_FRAME_UNCOPIED;

	uint64_t context = frame_word(walker, SLOT(context));
	if (context > 0 && context <= MARKER_MAX && context % 2 == 0)
		return V8_FRAME_MARKED;
	if (v8_is_object(context) && v8_is_object(frame_word(walker, SLOT(function))))
		return V8_FRAME_FUNCTION;
	if (is_at_leaf(walker) && (height == 0 || (height == WORD && v8_is_object(context))))
		return V8_FRAME_UNFINISHED;
	return V8_FRAME_FOREIGN;
}

static void enter_frame(struct v8_walker *walker)
{
	walker->kind = classify_frame(walker);
	walker->marker = walker->kind == V8_FRAME_MARKED ? frame_word(walker, SLOT(context)) : 0;
	walker->note = walker->kind == V8_FRAME_FUNCTION
			       ? v8_notes_find(walker->notes, frame_word(walker, SLOT(function)),
					       walker->pc)
			       : NULL;
	walker->function =
		walker->note ? v8_function_find(walker->heap, walker->note->function) : NULL;
}

static void return_through(struct v8_walker *walker, uint64_t slot)
{
	stack_copy_read(&walker->question->stack, slot, &walker->pc);
	walker->pc_slot = slot;
	walker->sp = slot + WORD;
	walker->interrupted = false;
	walker->has_pc = true;
}

static void leave_frame(struct v8_walker *walker)
{
	walker->fp_slot = walker->fp;
	stack_copy_read(&walker->question->stack, walker->fp_slot, &walker->fp);
	return_through(walker, walker->fp_slot + WORD);
}

/*
 * Such code may have pushed values, or the frame pointer. The search stops at anything else, since
 * the caller's frame can have return addresses that are left over.
 */
static void leave_frameless_code(struct v8_walker *walker)
{
	uint64_t end = MIN(walker->fp, walker->sp + PUSHED_WORDS_MAX * WORD), word;

	walker->has_pc = false;
	for (uint64_t slot = walker->sp;
	     slot < end && stack_copy_read(&walker->question->stack, slot, &word); slot += WORD) {
		enum v8_word_kind kind =
			word == walker->fp ? V8_VALUE : v8_classify_word(walker->heap, word);

		if (kind == V8_RETURN_ADDRESS)
			return_through(walker, slot);
		if (kind != V8_VALUE)
			return;
	}
}

static void add_function(struct v8_walker *walker, const struct v8_function *function,
			 uint32_t line, bool is_inlined)
{
	walk_add_function(walker->answer, function->name, function->script->name, line, is_inlined);
}

static void add_site(struct v8_walker *walker, const struct v8_site *site)
{
	for (uint32_t i = 0; i < site->n_frames; i++)
		add_function(walker, site->frames[i].function, site->frames[i].line,
			     i + 1 < site->n_frames);
}

static bool is_named(const struct v8_walker *walker)
{
	return walker->function && walker->function->script;
}

static bool is_of_builtin(const struct v8_walker *walker)
{
	return walker->function && !walker->function->script;
}

/* For a frame whose code has gone, or in which the place is not known. */
static void add_unplaced(struct v8_walker *walker)
{
	if (is_named(walker))
		add_function(walker, walker->function, 0, false);
	else
		walk_add_unknown(walker->answer);
}

/* The interpreter counts from the pointer to the bytecode. It saves that only around calls. */
static bool find_bytecode_offset(const struct v8_walker *walker, int64_t *ret)
{
	uint64_t bytecode = frame_word(walker, SLOT(bytecode)),
		 saved = frame_word(walker, SLOT(bytecode_offset)),
		 live = leaf_register(walker, REGISTER_BYTECODE_OFFSET);
	int64_t first = (int64_t)walker->heap->layout.bytecode_data - 1;

	*ret = v8_smi(saved) - first;
	if (!v8_is_object(bytecode) || !v8_is_smi(saved) || *ret < V8_FUNCTION_ENTRY)
		return false;
	if (leaf_register(walker, REGISTER_BYTECODE) == bytecode && live >= (uint64_t)first &&
	    live <= INT32_MAX)
		*ret = (int64_t)live - first;
	return true;
}

static const struct v8_site *find_interpreted_site(struct v8_walker *walker)
{
	int64_t offset;

	return is_named(walker) && find_bytecode_offset(walker, &offset)
		       ? v8_site_in_bytecode(walker->heap, walker->function, offset)
		       : NULL;
}

static const struct v8_site *find_compiled_site(struct v8_walker *walker,
						const struct v8_function *function)
{
	const struct raw_v8_note *notes[] = { walker->note, &walker->notes->items[V8_ENTERING],
					      &walker->notes->items[V8_LEAVING] };
	struct v8_code_place place = { walker->pc, walker->interrupted };

	if (!function || !function->script)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++) {
		if (notes[i] && notes[i]->pc == (uint32_t)walker->pc) {
			place.hash = notes[i]->code_hash;
			return v8_site_in_code(walker->heap, function, place);
		}
	}
	return v8_code_hash_now(walker->heap, walker->pc, &place.hash)
		       ? v8_site_in_code(walker->heap, function, place)
		       : NULL;
}

/* Of a function that has not built its frame yet, or has left it. */
static const struct v8_site *find_frameless_site(struct v8_walker *walker)
{
	const struct v8_site *site = NULL;

	for (size_t i = 0; i < V8_GUESSES && !site; i++)
		site = find_compiled_site(
			walker, v8_function_find(walker->heap, walker->notes->items[i].function));
	return site;
}

/* Of a leaf whose code has gone. A return address would be on top, or under a frame pointer. */
static bool may_be_frameless(const struct v8_walker *walker)
{
	uint64_t word;

	for (uint64_t slot = walker->sp; slot <= walker->sp + WORD; slot += WORD)
		if (stack_copy_read(&walker->question->stack, slot, &word) &&
		    word - walker->pc + CODE_RANGE_SIZE < 2 * CODE_RANGE_SIZE)
			return true;
	return false;
}

/* These add what runs at the pc. They return whether the frame is still to be accounted for. */

static bool add_compiled_code(struct v8_walker *walker)
{
	const struct v8_site *site = find_compiled_site(walker, walker->function);
	bool is_owner = site != NULL;

	if (!site && is_at_leaf(walker))
		site = find_frameless_site(walker);
	if (site) {
		add_site(walker, site);
		return site->framing == V8_FRAMELESS ||
		       (!is_owner && walker->kind != V8_FRAME_UNFINISHED);
	}
	if (walker->kind == V8_FRAME_MARKED &&
	    walker->marker == 2 * (uint64_t)walker->heap->layout.regexp_frame) {
		walk_add_function(walker->answer, slice_of("(regular expression)"),
				  (struct slice){ 0 }, 0, false);
		return false;
	}
	/* Once the process has ended, this may be a builtin after all. */
	bool is_of_script = walker->kind == V8_FRAME_FUNCTION && !is_of_builtin(walker);
	if (!is_of_script || (walker->interrupted && may_be_frameless(walker)))
		walk_add_code(walker->answer, walker->pc_slot);
	if (is_of_script)
		add_unplaced(walker);
	return false;
}

static bool add_builtin(struct v8_walker *walker)
{
	enum v8_framing framing = v8_builtin_framing(walker->heap, walker->pc);

	/* Few builtins run in the frame of a script's function. */
	if (framing == V8_FRAMING_UNKNOWN && walker->interrupted && is_named(walker))
		framing = V8_FRAMELESS;
	if (framing == V8_FRAMELESS) {
		walk_add_code(walker->answer, walker->pc_slot);
		return true;
	}

	/* The interpreter does, and stands for that function. */
	const struct v8_site *site = find_interpreted_site(walker);
	if (site) {
		add_site(walker, site);
		return false;
	}
	walk_add_code(walker->answer, walker->pc_slot);
	if ((framing == V8_FRAMING_UNKNOWN && walker->interrupted && may_be_frameless(walker)) ||
	    (walker->kind == V8_FRAME_FUNCTION && !is_of_builtin(walker)))
		add_unplaced(walker);
	return false;
}

static void add_frame_without_pc(struct v8_walker *walker)
{
	const struct v8_site *site = find_interpreted_site(walker);

	/* The call may have gone with its code, but be known from an earlier stack. */
	if (!site && is_at_leaf(walker)) {
		return_through(walker, walker->question->stack.address);
		site = find_compiled_site(walker, walker->function);
	}
	if (site)
		add_site(walker, site);
	else
		add_unplaced(walker);
}

static void add_frame(struct v8_walker *walker)
{
	while (walker->has_pc && !walker->answer->is_full) {
		bool is_builtin = v8_region_of(walker->heap, walker->pc) == V8_IN_BUILTIN;

		if (!(is_builtin ? add_builtin(walker) : add_compiled_code(walker)))
			return;
		leave_frameless_code(walker);
	}
	add_frame_without_pc(walker);
}

static void resume(struct v8_walker *walker)
{
	walk_resume(walker->answer, walker->sp, walker->pc_slot, walker->fp_slot);
}

void v8_walk(struct v8_heap *heap, const struct walk_question *question, struct walk_answer *answer)
{
	struct v8_notes notes;
	struct v8_walker walker = {
		.heap = heap,
		.question = question,
		.answer = answer,
		.notes = &notes,
		.pc = question->pc,
		.sp = question->stack.address,
		.interrupted = question->interrupted,
		.has_pc = true,
	};

	v8_heap_start_walk(heap, question->time);
	if (!v8_notes_read(&notes, heap, question->captured) ||
	    !registers_get(&question->registers, REGISTER_FRAME, &walker.fp))
		return;

	while (!answer->is_full) {
		enter_frame(&walker);
		if (walker.kind == V8_FRAME_FOREIGN || walker.kind == V8_FRAME_UNCOPIED)
			break;
		add_frame(&walker);
		leave_frame(&walker);
		if (v8_is_entry_marker(walker.marker))
			break;
	}
	if (answer->n_frames == 0)
		return;
	if (walker.kind == V8_FRAME_UNCOPIED && question->stack.size < WALK_STACK_MAX)
		walk_end(answer, WALK_OUT_OF_STACK);
	else
		resume(&walker);
}
