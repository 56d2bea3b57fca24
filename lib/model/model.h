/*
 * The processes that are alive, as a pure function of the events so far. The daemon and every
 * reader feed this one implementation. It takes any sequence of events: one about a process that
 * it does not know changes nothing. Everything it lends is valid until the next event.
 */
#pragma once

#include "base/idmap.h"
#include "model/space.h"

/* An address space, and how far it can be trusted. vfork and CLONE_VM children share one. */
struct memory {
	struct space space;
	struct space jit;    /* Generated functions: see jit_function_of(). */
	struct space blocks; /* Sampled allocations that are live: see block_weight(). */
	struct event_runtime runtimes[LANGUAGE_COUNT]; /* One that it lacks has no version. */
	uint64_t checked_at;			       /* The last snapshot, or 0. */
	bool uncertain; /* A gap came, and no exact snapshot or exec since. */
	size_t users;
	uint64_t serial; /* Unique within its model; not part of the log. */
};

/* A mapping in a memory's @jit has no file. Its stack is one symbolic frame, which names it. */
static inline struct runtime_function *jit_function_of(const struct mapping *code)
{
	return code->stack->frames[0].function;
}

/* A mapping in a memory's @blocks is one allocation. One that a later block overlaps has no weight.
 */
static inline uint64_t block_weight(const struct mapping *block)
{
	return block->offset;
}

struct thread {
	struct process *process;
	struct text *comm; /* May be NULL. */
	uint64_t since;
	uint32_t tid;
};

struct process {
	uint32_t pid, ppid, inner_pid;
	uint64_t start; /* CLOCK_BOOTTIME. With the boot and the pid, its identity. */
	uint64_t since; /* The time of its fork event. */
	bool synthesized;
	struct text *comm, *cgroup; /* Each may be NULL. */
	struct pod pod;
	struct event_usage usage; /* As last read, or zeroed. */
	struct event_limits limits;
	struct event_heap heap;
	uint64_t usage_at, heap_at; /* The times of those events. */
	struct memory *memory;
	struct idmap threads; /* By tid; never empty. */
};

/* It starts zeroed. */
struct model {
	struct idmap processes; /* By pid. */
	struct idmap threads;	/* By tid. */
	struct recording recording;
	bool has_recording;
	uint64_t clock_time; /* When @clock was read. */
	struct event_clock clock;
	uint64_t blind_until; /* The end of the host's last gap in mappings. */
	uint64_t last_serial;
	uint32_t last_restored; /* For model_restore(): the last process with many mappings. */
};

void model_done(struct model *model);

/* Returns 0 or -ENOMEM, after which the model is fit only for model_done(). */
int model_apply(struct model *model, const struct event *event);

/* The same for a checkpoint's event. Relatives come to share memory again, as after their forks. */
int model_restore(struct model *model, const struct event *event);

static inline struct process *model_process(const struct model *model, uint32_t pid)
{
	return idmap_get(&model->processes, pid);
}

static inline struct thread *model_thread(const struct model *model, uint32_t tid)
{
	return idmap_get(&model->threads, tid);
}

/* What a map event adds. It borrows file and stack. */
struct mapping mapping_of_event(const struct event *event);

/* The process that @event is about to end, by its last exit or by reuse of its pid; or NULL. */
struct process *model_ending_process(const struct model *model, const struct event *event);

/* The thread of another process whose number @event takes, so that its exit was missed; or NULL. */
const struct thread *model_displaced_thread(const struct model *model, const struct event *event);

/* Whether @event starts another boot, which ends every process. */
bool model_is_new_boot(const struct model *model, const struct event *event);

/* Whether the mappings of @process are known to be those of /proc now. */
static inline bool model_is_certain(const struct model *model, const struct process *process)
{
	return !process->memory->uncertain && model->recording.unmaps == UNMAPS_TRACE;
}

/* The wall time of an instant of this boot, by the last clock event. */
static inline uint64_t model_wall_time(const struct model *model, uint64_t monotonic)
{
	return model->clock.realtime + (monotonic - model->clock_time);
}

/*
 * A checkpoint: sends the events that turn an empty model into this one. They carry the times at
 * which things were born, or else @now, and so are not in the order of time.
 */
int model_describe(const struct model *model, uint64_t now, struct event_sink sink);
