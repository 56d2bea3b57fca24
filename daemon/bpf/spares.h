/*
 * The kernel skips a program that is already running on the CPU. Since Linux 7.0 a tracepoint's
 * program can be preempted, and it then counts as running for as long as other tasks have the CPU.
 *
 * So each such hook has a spare: a second program, attached behind the first. The first leaves a
 * mark on the task. Where that is missing, the spare does the work, and counts it. The kernel
 * counts the skips, so the difference is what was lost.
 */
#pragma once

#include "bpf/scope.h"

enum spared_hook {
	SPARED_NEW_TASK = 1,
	SPARED_ROOM_FOUND,
	SPARED_RELEASE,
	SPARED_TASK_EXIT,
	SPARED_HOOK_LIMIT,
};

SINGLETON(spare_runs, __u64);

/* The loader goes by the same sign, which dates from Linux 6.14. */
static __always_inline struct call_notes *notes_if_spared(void)
{
	return lock_tracepoints_pass_a_path() ? NULL : notes_of(bpf_get_current_task_btf(), true);
}

/* A mark stays if the spare is skipped. But none from before a sleep passes for a new one. */
static __always_inline __u64 mark_of(enum spared_hook hook)
{
	return bpf_get_current_task_btf()->nvcsw * SPARED_HOOK_LIMIT + hook;
}

static __always_inline void leave_mark(enum spared_hook hook)
{
	struct call_notes *notes = notes_if_spared();

	if (notes)
		notes->mark = mark_of(hook);
}

static __always_inline bool takes_over(enum spared_hook hook)
{
	struct call_notes *notes = notes_if_spared();
	if (!notes)
		return false;

	bool was_skipped = notes->mark != mark_of(hook);
	__u64 *runs = was_skipped ? SINGLETON_VALUE(spare_runs) : NULL;

	notes->mark = 0;
	if (runs)
		__sync_fetch_and_add(runs, 1);
	return was_skipped;
}

#ifdef WITH_SPARES
#define SPARE_PROGRAM(tracepoint, name, hook)       \
	SEC("tp_btf/" tracepoint)                   \
	int spare_##name(__u64 *context)            \
	{                                           \
		if (takes_over(hook))               \
			take_##name(context, true); \
		return 0;                           \
	}
#else
#define SPARE_PROGRAM(tracepoint, name, hook)
#endif

/* Defines on_NAME and spare_NAME, which call take_NAME(context, is_spare). */
#define SPARED_PROGRAMS(tracepoint, name, hook) \
	SEC("tp_btf/" tracepoint)               \
	int on_##name(__u64 *context)           \
	{                                       \
		take_##name(context, false);    \
		leave_mark(hook);               \
		return 0;                       \
	}                                       \
	SPARE_PROGRAM(tracepoint, name, hook)
