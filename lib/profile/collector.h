/*
 * Turns a log's stacks into a profile. It sums by raw stack while the log is read and looks up
 * names only at the end, since an object or a JIT map can be logged after its first sample. It is
 * fed event by event, so one pass can serve other consumers too.
 */
#pragma once

#include "profile/profile.h"
#include "replay/replay.h"
#include "symbols/symbolizer.h"

struct collector;

/* What tells the owners of stacks apart. */
enum owner_grain {
	OWNER_THREAD_NAME,
	OWNER_THREAD_NAME_AND_PID,
	OWNER_PROCESS, /* Its name and pid. */
	OWNER_THREAD,
};

/* Returns NULL when out of memory. */
struct collector *collector_new(enum profile_type type, enum owner_grain grain);
void collector_free(struct collector *collector);
DEFINE_CLEANUP(struct collector *, collector_free)

/*
 * Takes every event that replay_next() lends. It sums the samples of selected processes under
 * @tag, if it is of PROFILE_CPU, and learns from jit events the names of code that was sampled
 * before it was named. Returns 0 or -ENOMEM, as does the next one.
 */
int collector_take(struct collector *collector, const struct replay *replay,
		   const struct event *event, uint64_t tag);

/*
 * Adds any other stack, such as a mapping's with its bytes as @weight. Generated code is named as
 * @process has it now. @process may be NULL; a @tid that it lacks stands for its main thread.
 */
int collector_add(struct collector *collector, const struct process *process, uint32_t tid,
		  struct stack *stack, uint64_t count, uint64_t weight, uint64_t tag);

/* Calls @visit with the tag of each stack that is a reason for DOUBT_DUMPED_NAMES. */
void collector_visit_dumped(const struct collector *collector,
			    void (*visit)(void *context, uint64_t tag), void *context);

/*
 * After replay_look_ahead(): names what was collected, adds it to @profile, and forgets it.
 * @profile gets the collector's type, and must not have had another.
 */
int collector_finish(struct collector *collector, struct symbolizer *symbolizer,
		     struct profile *profile);

/* How many distinct stacks it holds, for a caller that bounds its memory. */
size_t collector_size(const struct collector *collector);

/* Whether a sample's @stack stands for the time of children that have exited. */
bool stack_is_of_exited_children(const struct stack *stack);
