/*
 * What the recorder asks a process's reader, and what the reader may answer.
 *
 * A question is a place in a stack where a runtime's code begins. The answer has the frames from
 * there up to the next native code. No word of the process's memory is in it: where the recorder
 * needs an address, the answer says at which offset its own copy of the stack has that.
 */
#pragma once

#include "base/buffer.h"
#include "base/slice.h"
#include "unwind/rule.h"

/* A walk that reaches the end of this much stack resumes there, and is asked again. */
#define WALK_STACK_MAX (64 * KIB)
#define WALK_ANSWER_MAX (128 * KIB)

/* Longer names and paths are cut. */
#define WALK_TEXT_MAX 1024

struct walk_question {
	uint64_t time; /* When the stack was copied, on CLOCK_MONOTONIC. */
	uint64_t pc;
	bool interrupted;	    /* @pc is the next instruction, not a return address. */
	struct registers registers; /* The stack pointer is always known. */
	struct stack_copy stack;    /* From the stack pointer on, with no pages. */
	struct cursor captured; /* What the runtime's BPF code read at that time; may be empty. */
};

/* A slot is the address of a word in the question's stack. This one stands for its register. */
#define SLOT_UNCHANGED 0

enum walk_item_kind {
	WALK_FUNCTION,
	WALK_INLINED, /* A function too. The next item is what it was inlined into. */
	WALK_CODE,    /* Code with no name here, such as a builtin that the file's symbols name. */
	WALK_UNKNOWN, /* A frame may be missing. */
	/* An answer that has any items ends with one of these, unless it is full. */
	WALK_RESUME,
	WALK_ROOT,
	WALK_DEAD_END,
	WALK_OUT_OF_STACK,
};

/* The name and the source's path follow it. Offsets count from the stack pointer, plus one. */
struct walk_item {
	uint16_t kind, name_size, source_size, unused;
	uint32_t line;
	uint32_t pc_offset, frame_pointer_offset, stack_pointer_offset;
};

/* Frames are added leaf first. An answer that stays empty says that the code is not the runtime's.
 */
struct walk_answer {
	const struct walk_question *question;
	struct buffer items;
	size_t n_frames;
	bool is_full; /* Frames have been left out. A walk should stop; its end is then ignored. */
};

/* Texts are UTF-8. @line counts from 1, and is 0 if unknown. */
void walk_add_function(struct walk_answer *answer, struct slice name, struct slice source,
		       uint32_t line, bool is_inlined);
void walk_add_code(struct walk_answer *answer, uint64_t pc_slot);
void walk_add_unknown(struct walk_answer *answer);

/* The caller's frame is at @stack_pointer, which is above the question's. */
void walk_resume(struct walk_answer *answer, uint64_t stack_pointer, uint64_t pc_slot,
		 uint64_t frame_pointer_slot);

/* @kind is one of the last three. */
void walk_end(struct walk_answer *answer, enum walk_item_kind kind);
