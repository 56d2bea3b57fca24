/*
 * Finds out which content each executable mapping has, keeps its symbols and lines in the store and
 * its unwind tables in a cache, follows JIT maps, and notices replaced files. The reading is done
 * by threads of its own; every function here is for the main thread, and none waits for a file.
 */
#pragma once

#include "base/error.h"
#include "broker/broker.h"
#include "decode/record.h"
#include "files/identity.h"
#include "heap/followers.h"
#include "model/model.h"
#include "runtimes/runtimes.h"

struct objects;

/* Starts the threads. It borrows @broker, @pool and @log_dir_fd. */
int objects_new(struct broker *broker, struct pool *pool, int log_dir_fd, uint64_t max_log_size,
		struct objects **ret, struct mmapd_error *err);

/* Does not wait for a thread that a file system has stalled. Accepts NULL. */
void objects_free(struct objects *objects);

/* The limits of the whole log, from which the store's follow. 0 stands for none. */
void objects_set_max_log_size(struct objects *objects, uint64_t max_log_size);
void objects_set_max_age(struct objects *objects, uint64_t max_age);

/*
 * Called as soon as a mapping is decoded, well before its turn, since short-lived processes go
 * quickly. Cheap when repeated: one inspection serves every earlier mapping of the file.
 */
int objects_request(struct objects *objects, const struct mapped_file *mapped);

/* Brackets a run of requests, on which work may then begin only at its end. */
void objects_batch(struct objects *objects, bool begins);

/* Which content @file had when it was mapped at @time. Its data segments get the same answer. */
enum identity_state objects_identify(struct objects *objects, const struct file *file,
				     uint64_t time, uint64_t *ret_version);

/*
 * Called after @event has reached the model. Takes note of versioned files and [vdso], whose object
 * events are due, and of stacks in generated code, whose JIT map is to be followed.
 */
int objects_observe(struct objects *objects, const struct model *model, const struct event *event);

/* As runtimes_unwind(). It also waits for a JIT map, as jits_await() does. */
int objects_unwind(struct objects *objects, const struct process *process,
		   const struct raw_stack *raw, uint64_t time, bool may_wait, struct stack **ret);

/* Sends the jit and runtime events that have to come before @event. */
int objects_precede(struct objects *objects, const struct model *model, const struct event *event,
		    struct event_sink sink);

/* How soon the next step should come, or UINT64_MAX. */
uint64_t objects_tick_pause(const struct objects *objects);

/* Collects the threads' results and sends object and jit events, stamped @time. Every round. */
int objects_step(struct objects *objects, const struct model *model, uint64_t time,
		 struct event_sink sink);

/*
 * Asks for a last read of the JIT maps. Step until nothing is pending, to lose no name at the end.
 */
void objects_finish(struct objects *objects);
bool objects_pending(const struct objects *objects);

/* Its tables are lent until the next objects_step(). Asking for the kernel loads its symbols. */
struct code_source objects_code_source(struct objects *objects);

/* See kernel_programs_take(). */
int objects_take_ksymbol(struct objects *objects, const struct record_ksymbol *symbol);

/* Lends the versioned file for the [vdso] of a 64-bit process. */
struct file *objects_vdso(struct objects *objects);

/* Lends the state of --heap, to which this passes on mappings, events and steps. */
struct heap_followers *objects_heaps(struct objects *objects);

/* Likewise for the runtimes of languages. */
struct runtimes *objects_runtimes(struct objects *objects);
