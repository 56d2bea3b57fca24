/*
 * The tracker's side of each process in the model. Between two records, the table and the model
 * hold the same pids. An entry is added just after its fork event, and removed just before its last
 * exit event, so it can always point to its model's process.
 */
#pragma once

#include "track/call-state.h"
#include "track/context.h"
#include "track/mm-state.h"

/* What is known so far of how a process ends. See deaths.h. */
struct pending_death {
	struct raw_signal *signal; /* The last that could be fatal, or NULL. */
	uint64_t signalled_at, crashed_at;
	uint64_t earlier_peak; /* In pages, of its programs before the last exec. NEVER if unknown.
				*/
	struct event_exit exit;
	uint32_t last_tid; /* Its last thread has exited, and only the status is missing. */
};

struct tracked_process {
	struct process_table *table;
	struct track_context *context;
	struct process *modelled;
	struct mm_state *mm;
	struct idmap calls; /* See call-state.h. */
	uint32_t pid;
	uint32_t sharer;		   /* Whose address space it was given. */
	uint64_t facts_due, facts_read_at; /* Its resident size, and what else is @wanted. */
	unsigned wanted;		   /* READ_* flags that its next snapshot needs. */
	uint64_t born_at;		   /* When the record of its birth came; 0 if none has. */
	struct pending_death death;
	struct event_refusal refusal; /* The last that was logged, without its stack. */
	uint64_t refused_at, limits_read_at;
	uint64_t renamed_at, moved_at, listed_at, false_exit_at;
	uint64_t cpu_time;	   /* What its samples stand for. */
	uint64_t earlier_cpu_time; /* What it used before the recording. */
	bool has_children;
	bool starts_container; /* It has entered a pod from outside, and executed a program. */
	bool knows_cpu_time;   /* Else the earlier time is still missing. */
	bool unwatched;	       /* It has no perf events at all. */
	bool is_in_other_root; /* By its last BPF record, its root directory is not mmapd's. */
};

struct process_table {
	struct track_context *context;
	struct idmap by_pid;
	struct tracked_process *last_found;
	uint64_t next_due;    /* No process is due for a snapshot before this. */
	uint64_t oldest_hold; /* No line has been held since before this. */

	struct idmap exits[2]; /* The tids of recent ones. The second is the older half. */
	uint64_t exits_turned_at;
};

void process_table_done(struct process_table *table);

static inline struct tracked_process *process_find(struct process_table *table, uint32_t pid)
{
	if (!table->last_found || table->last_found->pid != pid)
		table->last_found = idmap_get(&table->by_pid, pid);
	return table->last_found;
}

/* @shared is the address space that it uses, or NULL for a new one. */
int process_add(struct process_table *table, uint32_t pid, struct mm_state *shared,
		struct tracked_process **ret);
void process_remove(struct tracked_process *process);

/* After an exec. */
int process_renew_mm(struct tracked_process *process);

static inline const struct space *process_space(const struct tracked_process *process)
{
	return &process->modelled->memory->space;
}

static inline bool process_is_polled(const struct tracked_process *process)
{
	return recording_polls(process->context) || process->mm->untraced;
}

/* Whether its model is believed to be right, page for page. */
static inline bool process_is_exact(const struct tracked_process *process)
{
	return !process_is_polled(process) && !mm_is_in_doubt(process->mm) &&
	       !process->modelled->memory->uncertain;
}

/* An event of this moment. Without a @tid, it is a synthesized one. */
static inline struct event process_event(const struct tracked_process *process,
					 enum event_type type, uint32_t tid)
{
	return (struct event){
		.time = process->context->now,
		.pid = process->pid,
		.tid = tid ? tid : process->pid,
		.type = type,
		.synthesized = !tid,
	};
}

/* Then it is another process. /proc rounds a start down, and a record comes after it. */
static inline bool has_started_after(const struct task_stat *stat,
				     const struct tracked_process *process)
{
	return stat->start > process->modelled->start + MSEC;
}
