/*
 * What one record of a system call leaves for a later one of the same thread. A process has a map
 * of these by tid, which is empty nearly all the time. A gap clears it, since the call may be over.
 */
#pragma once

#include "base/array.h"
#include "base/idmap.h"
#include "decode/raw-stack.h"
#include "track/dirty-ranges.h"

/* The parent's address space as fork copied it. Its other threads can go on changing it. */
struct fork_copy {
	struct space space;
	struct dirty_ranges dirty;
	uint64_t time; /* 0 if there is no copy. */
	uint64_t brk;
	bool has_vsyscall;
};

struct call_state {
	struct stack *stack; /* Of a call that is about to map. */
	struct fork_copy copy;
	ARRAY(struct raw_stack_page) stack_pages;	  /* Of a thread that is crashing. */
	ARRAY(struct raw_stack_page) sampled_pages;	  /* For its next sample. */
	struct raw_capture *captures[CAPTURE_KIND_COUNT]; /* For its next stack. */
	struct raw_access access;			  /* Of its next fault. */
};

void fork_copy_done(struct fork_copy *copy);
void call_state_done(struct call_state *state);

/* Lends the state of @tid, which starts empty. NULL if memory has run out. */
struct call_state *call_state_get(struct idmap *calls, uint32_t tid);

/* Gives the caller the state of @tid, which may be empty, and forgets it. */
struct call_state call_state_take(struct idmap *calls, uint32_t tid);

/* The same, for its stack alone. */
static inline struct stack *call_state_take_stack(struct idmap *calls, uint32_t tid)
{
	if (calls->n == 0)
		return NULL;

	struct call_state state = call_state_take(calls, tid);
	struct stack *stack = take_ptr(&state.stack);
	call_state_done(&state);
	return stack;
}

/* Copies @capture. Returns 0 or -ENOMEM. */
int call_state_keep_capture(struct idmap *calls, uint32_t tid, const struct raw_capture *capture);

/* Lends @stack the captures. */
void call_state_lend_captures(const struct call_state *state, struct raw_stack *stack);

/* Drops the sampled pages and the captures. */
void call_state_drop_sample(struct call_state *state);

/* The same for @tid, and its state if that was all. */
void call_state_end_sample(struct idmap *calls, uint32_t tid);

void call_states_clear(struct idmap *calls);
