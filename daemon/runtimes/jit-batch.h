/*
 * Turns the lines of one reading of a JIT map into events. Lines carry no time: all that is known
 * is that they were written between @since and @until.
 *
 * A line for fresh addresses takes effect at @since. A line that gives addresses another name is
 * contested: between the two times either function may have been there, so the range has no name.
 * Its new name takes effect at @until.
 *
 * Batches begin in order and end in order, but one can begin before those before it have ended.
 */
#pragma once

#include "base/buffer.h"
#include "model/model.h"

/* A process with more names loses those that it has. */
#define JIT_PROCESS_NAMES_MAX 65536

struct jit_batch {
	struct jit_batch *next;
	struct buffer text;
	uint64_t since, until;
	bool lost_lines; /* Some came before @text that were not read. */
	bool has_begun;
	struct space contested;
};

/* Whose names they are, and where they go. */
struct jit_target {
	const struct process *process; /* NULL once it has exited. */
	uint32_t pid;
	bool is_dump;	     /* The map is written all at once, as a JVM's is. */
	bool *has_forgotten; /* Then any line may replace a name that is no longer known. */
	struct pool *pool;
	struct event_sink sink;
	uint64_t time;
};

void jit_batch_free(struct jit_batch *batch);

/* For @since and for @until. @oldest leads the list. These three return 0 or -ENOMEM. */
int jit_batch_begin(struct jit_batch *batch, const struct jit_batch *oldest,
		    const struct jit_target *target);
int jit_batch_end(const struct jit_batch *batch, const struct jit_target *target);

int jit_forget_names(const struct jit_target *target);
