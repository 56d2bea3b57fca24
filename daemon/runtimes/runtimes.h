/*
 * The language runtimes of each process: which it has, whether they are read, and their frames.
 *
 * A process has an entry here only if it has mapped a runtime's file, or a large file that is still
 * being looked at. Each change in whether a runtime is read becomes an event, before the first
 * stack that it concerns. Every function is for the main thread, and returns 0 or -ENOMEM.
 */
#pragma once

#include "decode/raw-stack.h"
#include "runtimes/reader.h"
#include "runtimes/recognition.h"
#include "unwind/code-source.h"

struct runtimes {
	struct recognition recognition;
	struct readers readers;
	struct frame_maker maker;
	struct idmap by_pid;
	uint64_t swept_at;
	bool has_news;
};

/* It reads none until its recognition is told which. */
void runtimes_start(struct runtimes *runtimes, struct file_cache *cache);
void runtimes_done(struct runtimes *runtimes);

/* These three are as in recorder/objects.h. */
int runtimes_observe(struct runtimes *runtimes, const struct model *model,
		     const struct event *event);
int runtimes_precede(struct runtimes *runtimes, const struct model *model,
		     const struct event *event, struct event_sink sink);
int runtimes_step(struct runtimes *runtimes, const struct model *model, uint64_t time,
		  struct event_sink sink);

/* As unwind(), with the frames of the process's runtimes. */
int runtimes_unwind(struct runtimes *runtimes, struct code_source source,
		    const struct process *process, const struct raw_stack *raw, bool may_wait,
		    struct stack **ret);

/* Whether the process has a runtime that takes one. If @pid is 0, whether any may have. */
bool runtimes_need_reader(const struct runtimes *runtimes, uint32_t pid);

/* Has the readers answer for a stack ahead of its turn. */
int runtimes_read_early(struct runtimes *runtimes, struct code_source source,
			const struct process *process, const struct raw_stack *raw);
