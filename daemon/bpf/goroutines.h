/*
 * A Go thread runs on a goroutine's stack or on its own, and a call chain can cross from one to the
 * other. The layouts are those of g and m in Go's runtime. Any word can be mistaken for a pointer
 * to one, which only costs the copying of a few pages.
 */
#pragma once

#include "bpf/capture-draft.h"

/* The start of a g. */
struct goroutine {
	__u64 stack_start, stack_end;
	__u64 unused[4];
	__u64 thread; /* An m, which starts with the g that stands for its own stack. */
	__u64 saved_sp;
};

/* Where an m has its current goroutine. That has moved between versions. */
#define CURRENT_GOROUTINE_FIRST 176
#define CURRENT_GOROUTINE_PLACES 4

#define GO_FRAMES_MAX 256

static __always_inline void read_goroutine(__u64 address, struct goroutine *ret)
{
	read_user(ret, sizeof(*ret), address);
}

static __always_inline bool goroutine_holds(const struct goroutine *goroutine, __u64 sp)
{
	return sp >= goroutine->stack_start && sp < goroutine->stack_end;
}

/* Go code keeps its g in a register. A goroutine's stack has a power of two as its size. */
static __always_inline bool find_running_goroutine(__u64 in_register, __u64 sp,
						   struct goroutine *ret)
{
	read_goroutine(in_register, ret);

	__u64 size = ret->stack_end - ret->stack_start;
	return goroutine_holds(ret, sp) && (size & (size - 1)) == 0 &&
	       user_word(ret->thread) != in_register;
}

/* The goroutine for which a thread runs on its own stack. Its own g is its first variable. */
static __always_inline bool find_waiting_goroutine(struct task_struct *task, __u64 sp,
						   struct goroutine *ret)
{
	__u64 own = user_word(thread_pointer(task) - sizeof(__u64));

	if (!own)
		return false;
	read_goroutine(own, ret);

	__u64 thread = ret->thread;
	if (!goroutine_holds(ret, sp) || user_word(thread) != own)
		return false;
	for (__u64 i = 0; i < CURRENT_GOROUTINE_PLACES; i++) {
		read_goroutine(user_word(thread + CURRENT_GOROUTINE_FIRST + i * sizeof(__u64)),
			       ret);
		if (ret->thread == thread && goroutine_holds(ret, ret->saved_sp))
			return true;
	}
	return false;
}

struct frame_walk {
	__u64 frame, start, end;
};

static long leave_frame(__u64 step, struct frame_walk *walk)
{
	if (walk->frame < walk->start || walk->frame >= walk->end)
		return 1;
	walk->frame = user_word(walk->frame);
	return 0;
}

/* If C has called into this goroutine, the first frame that is on the thread's stack; else 0. */
static __always_inline __u64 find_calling_frame(const struct goroutine *goroutine, __u64 frame)
{
	struct frame_walk walk = { frame, goroutine->stack_start, goroutine->stack_end };

	bpf_loop(GO_FRAMES_MAX, leave_frame, &walk, 0);
	return goroutine_holds(goroutine, walk.frame) ? 0 : walk.frame;
}
