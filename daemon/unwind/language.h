/* How the frames of a language's runtime get into a stack. */
#pragma once

#include "event/pool.h"
#include "unwind/rule.h"

/* Leaf first. Its frames borrow what they refer to. */
struct frame_list {
	struct frame frames[STACK_DEPTH_MAX];
	uint64_t stack_pointers[STACK_DEPTH_MAX]; /* 0 where that is not known. */
	size_t depth;
	bool whole;
	bool ran_out; /* Of the copy, or of room for frames. */
};

/* Two frames can follow the last one that has an address. */
#define FRAME_LIST_ROOM (STACK_DEPTH_MAX - 2)

/* A frame for which the unwinder has no rule. */
struct unwind_point {
	const struct frame *frame;
	uint64_t pc;
	bool interrupted;
	const struct registers *registers;
	const struct stack_copy *copy;
};

enum run_end {
	RUN_RESUMES,
	RUN_AT_ROOT,
	RUN_AT_DEAD_END,
	RUN_OUT_OF_ROOM,
};

/* The frames from such a point on. An anonymous one has yet to be located. */
struct language_run {
	const struct frame *frames;
	size_t n;
	enum run_end end;
	uint64_t pc, stack_pointer, frame_pointer; /* Of the caller, if it resumes. */
	bool has_frame_pointer;
};

/* What these lend lasts until the stack is made, but a run's array only until the next call. */
struct language_source {
	/* Returns 1; 0 if no runtime knows that code; -EAGAIN as unwind() does; or -ENOMEM. */
	int (*walk)(void *context, const struct unwind_point *point, struct language_run *ret);

	/* Adds an interpreter's frames to the finished native ones. Returns 0 or -ENOMEM. */
	int (*splice)(void *context, struct frame_list *list);
	void *context;
};
