/* How processes ended, and which of their calls for memory were refused. */
#pragma once

#include "profile/profile.h"
#include "replay/process.h"
#include "symbols/symbolizer.h"

#define ENDING_REFUSALS_MAX 4

enum ending_cause {
	CAUSE_UNKNOWN,
	CAUSE_ALIVE,
	CAUSE_EXIT,
	CAUSE_SIGNAL,
	CAUSE_STACK_OVERFLOW,
	CAUSE_OOM,
};

const char *ending_cause_name(enum ending_cause cause);

struct refused_call {
	struct event_refusal refusal; /* Without its stack. */
	uint64_t wall;
	uint32_t tid;
};

struct ending {
	struct process_id id;
	uint32_t pid;
	uint64_t process_start;
	uint32_t inner_pid;
	struct file *program;	    /* NULL if unknown, as when the replay skips mappings. */
	struct text *comm, *cgroup; /* Each may be NULL. */
	struct pod pod;
	struct log_time time; /* Of its end, or of the window's if it is alive. */
	enum ending_cause cause;
	struct event_exit exit;
	struct event_usage usage;
	struct event_limits limits;
	bool certain;

	/* The fatal signal. Its number is 0 if the log does not tell where that came from. */
	struct event_signal signal; /* Without its stack. */
	struct log_time signalled_at;
	uint32_t tid;
	struct text *thread_comm;
	const struct profile_stack *stack; /* Of a crash, or NULL. */
	bool jumped_astray; /* The leaf is at the address, where there was no code. */

	uint64_t n_refusals;
	struct refused_call refusals[ENDING_REFUSALS_MAX]; /* The last ones, newest first. */
	const struct profile_stack *refusal_stack;	   /* Of the newest, or NULL. */
	uint64_t signal_tag, refusal_tag;
};

/* It starts zeroed. */
struct endings {
	ARRAY(struct ending *) rows; /* In the order of their ends. */
	struct profile names;	     /* Holds the stacks. */
	uint64_t n_unknown;	     /* That ended in a way that is not known, and are in no row. */
	struct coverage coverage;    /* Without the list of gaps. */
};

void endings_done(struct endings *endings);

/*
 * With one process in @selection's pid, its latest holder, however it ended. Else those of the
 * selected processes that a signal ended, or that were refused memory. @tell may be NULL.
 */
int endings_find(struct endings *endings, const char *dir, const struct selection *selection,
		 struct symbolizer *symbolizer, progress_sink tell, void *tell_context,
		 struct mmapd_error *err);

/* The same search, for a caller that reads the log itself. Functions return 0 or -ENOMEM. */
struct ending_search {
	struct endings *endings;
	const struct replay *replay;
	struct collector *collector;
	/* By pid: those that are alive, and have had a signal or a refusal. */
	struct idmap pending;
	uint64_t last_tag;
	bool takes_all;
	bool takes_unknown; /* Those of @n_unknown get rows instead. */
	bool is_stopped;
};

int ending_search_start(struct ending_search *search, struct endings *endings,
			const struct replay *replay);
void ending_search_done(struct ending_search *search);

/* Takes each event before it is applied. */
int ending_search_take(struct ending_search *search, const struct event *event);

/* Ends the window here. Later events only give names to generated code. */
int ending_search_stop(struct ending_search *search);

/* After replay_look_ahead(). */
int ending_search_finish(struct ending_search *search, struct symbolizer *symbolizer);

/* For one that got its fatal signal within the window, and ends after it. */
void ending_assume_death(struct ending *ending);

/* These are -1 and 0 where it did not end so, or that is unknown. */
int exit_code_of(const struct event_exit *exit);
unsigned fatal_signal_of(const struct event_exit *exit);

/* The limit that killed it or refused it memory, or else its cgroup's; 0 for none. */
uint64_t ending_memory_limit(const struct ending *ending);

/* Its peak resident size; 0 if it has ended and only an earlier reading is known. */
static inline uint64_t ending_peak(const struct ending *ending)
{
	return ending->usage.is_final || ending->cause == CAUSE_ALIVE ? ending->usage.peak_bytes
								      : 0;
}
