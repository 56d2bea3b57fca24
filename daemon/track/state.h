/*
 * What the tracker's files share. Functions return 0, -ENOMEM or, where tracker.h says so, -EAGAIN.
 */
#pragma once

#include "snapshot/lookers.h"
#include "track/tracker.h"

#define NEVER UINT64_MAX
#define ADDRESS_END (UINT64_MAX - 4095)

/* How long after it was drained a record may wait for an unwind table or for /proc. */
#define WAIT_MAX (500 * MSEC)

/* And for a file's version, without which the mapping has no names for the rest of its life. */
#define VERSION_WAIT_MAX (3 * SECOND)

/* From a change to its record, or from a record to the change's showing in /proc. */
#define SETTLING_TIME (5 * MSEC)

enum exec_phase {
	EXEC_OVER,
	EXEC_BEGUN, /* Nothing is mapped yet. */
	EXEC_LOADING,
	EXEC_ENDING, /* Only the vDSO's companions are still to come. */
};

/* What is known about an address space, beyond its mappings. */
struct ledger {
	size_t users;
	uint64_t since, changed_at;
	uint64_t since_exec;  /* When an exec made it; else 0. */
	uint64_t known_until; /* Nothing had changed unseen by then. */

	struct space doubt;   /* A range is "born" when it could last have changed unseen. */
	uint64_t blind_until; /* Before this, a record settles nothing. */
	uint64_t audit_at; /* From then on, @doubt is to hold what no record has touched; or 0. */
	bool auditing;	   /* It holds only that: no change is known to have been missed. */
	bool untraced;	   /* Its removals are not seen, although the recording traces. */
	bool is_32_bit;
	bool from_found; /* It, or an ancestor, may have had MADV_DONTFORK before it was watched. */

	uint64_t look_due, looked_at, look_pause, rests_until;
	uint32_t reader; /* The process through which its maps are being read, or 0. */
	unsigned retries;

	struct space unforked; /* MADV_DONTFORK. */
	uint64_t brk;	       /* The heap's end, in whole pages; 0 if unknown. */
	enum exec_phase exec_phase;
	struct region image; /* During an exec, the last record of a file; without its name. */
};

/* One for each process of the model. */
struct watch {
	struct process *process;
	struct ledger *ledger;
	uint64_t facts_due, facts_read_at; /* Its cgroup and resident size. */
	uint64_t renamed_at, listed_at, false_exit_at;
	uint32_t sharer; /* Whose address space it was given. */
	unsigned wanted; /* LOOK_* flags that its next look needs. */
	bool unwatched;	 /* It has no events at all. */
};

/* A look, from being asked for until it has been applied. */
struct inquiry {
	struct look look;
	struct inquiry *next;
	uint64_t arrived_at;	    /* 0 until then. */
	bool discovers;		    /* The process is new to the model, and belongs there. */
	ARRAY(struct file *) files; /* Its executable mappings'. */
};

struct tracker {
	struct tracker_setup setup;
	const struct model *model;
	uint64_t now;	     /* How far the records have come. */
	uint64_t started_at; /* CLOCK_BOOTTIME, rounded down as /proc does. */
	uint64_t page_size, stack_top;
	struct region vsyscall; /* Empty if the kernel has none. */

	struct idmap watches;
	struct watch *last_watch;
	struct idmap exits[2]; /* The tids of recent ones. The second is the older half. */
	uint64_t exits_turned_at;
	struct idmap invited; /* Processes that belong in the model, and have yet to be found. */
	struct idmap kin;     /* Children that were drained, and have yet to have their turn. */
	pid_list young;	      /* Programs that the scout will look at if they last another pass. */
	uint64_t young_until;
	struct idmap call_stacks; /* By tid: the stack of a call that is about to map. */
	uint64_t blind_until;

	struct lookers *lookers;
	struct idmap inquiries; /* By pid; the list of processes is under 0. */
	struct inquiry *first_arrived, *last_arrived;
	size_t n_asked, n_discovering, arrived_bytes;
	pid_list undiscovered; /* Invited, and from @n_discovered on not yet asked about. */
	size_t n_discovered;
	uint64_t next_due, list_due, listed_at;
	uint64_t discovered_at, progressed_at; /* Of the first round of looks. */
	bool finishing;
};

/* watch.c */

struct watch *watch_find(struct tracker *tracker, uint32_t pid);
int watch_create(struct tracker *tracker, uint32_t pid, struct ledger *shared, struct watch **ret);
void watch_free(struct tracker *tracker, struct watch *watch);
/* After an exec. */
int watch_renew_ledger(struct tracker *tracker, struct watch *watch);

static inline const struct space *watch_space(const struct watch *watch)
{
	return &watch->process->memory->space;
}

static inline bool tracker_polls(const struct tracker *tracker)
{
	return tracker->model->recording.unmaps == UNMAPS_POLL;
}

static inline bool watch_is_polled(const struct tracker *tracker, const struct watch *watch)
{
	return tracker_polls(tracker) || watch->ledger->untraced;
}

/* An event of this moment. Without a @tid, it is a synthesized one. */
static inline struct event watch_event(const struct tracker *tracker, const struct watch *watch,
				       enum event_type type, uint32_t tid)
{
	return (struct event){
		.time = tracker->now,
		.pid = watch->process->pid,
		.tid = tid ? tid : watch->process->pid,
		.type = type,
		.synthesized = !tid,
	};
}

static inline int emit(const struct tracker *tracker, const struct event *event)
{
	return event_send(tracker->setup.sink, event);
}

static inline uint64_t boot_time(const struct tracker *tracker, uint64_t monotonic)
{
	return tracker->model->clock.boottime + (monotonic - tracker->model->clock_time);
}

/* Then it is another process. /proc rounds a start down, and a record comes after it. */
static inline bool has_started_after(const struct task_stat *stat, const struct process *process)
{
	return stat->start > process->start + MSEC;
}

/* doubt.c */

static inline bool ledger_is_in_doubt(const struct ledger *ledger)
{
	return ledger->doubt.root && !ledger->auditing;
}

bool doubt_overlaps(const struct ledger *ledger, uint64_t start, uint64_t end);
/* The range may have changed unseen until @until. This says nothing in the log. */
int doubt_note(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end,
	       uint64_t until);
/* The same, with a gap if the address space was certain. */
int doubt_raise(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end,
		struct event_gap gap);
/* The same, for a change of this moment that no record describes. */
int doubt_untraced(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end);
/* Whatever is in doubt may have changed just now. */
int doubt_renew(struct tracker *tracker, struct watch *watch);
int doubt_settle(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end);
/* Comes before every change, and begins an audit whose time has come. */
int doubt_before_change(struct tracker *tracker, struct watch *watch);
void doubt_end_audit(struct ledger *ledger);

/* cover.c */

/* Keeps the address space uncertain while one of its threads may lack events. */
int cover_keep_doubt(struct tracker *tracker, struct watch *watch);
/* Whether a process whose fork was not seen may lack events. @start is CLOCK_BOOTTIME. */
bool cover_may_lack(const struct tracker *tracker, uint32_t pid, uint64_t start);
/* Attaches to a process that may lack @probes. */
int cover_late(struct tracker *tracker, struct watch *watch, uint32_t probes);
/* @watch is that of the new task's process. */
int cover_take_fork(struct tracker *tracker, struct watch *watch, const struct record *record);
int cover_tend(struct tracker *tracker);

/* tasks.c */

/* The process that made @record, which is taken in if it belongs. NULL for an outsider. */
int tasks_owner(struct tracker *tracker, const struct record *record, struct watch **ret);
int tasks_invite(struct tracker *tracker, uint32_t pid);
/* Takes in a process that is met in mid-life. @look may be NULL. */
int tasks_adopt(struct tracker *tracker, uint32_t pid, uint32_t tid, const struct look *look,
		struct watch **ret);
int tasks_add_thread(struct tracker *tracker, struct watch *watch, uint32_t tid, const char *comm);
/* These can free the watch. */
int tasks_end_thread(struct tracker *tracker, uint32_t tid, enum exit_kind kind);
int tasks_end_process(struct tracker *tracker, struct watch *watch, enum exit_kind kind);
bool tasks_has_exited(const struct tracker *tracker, uint32_t tid);
int tasks_name(struct tracker *tracker, struct watch *watch, uint32_t tid, const char *name,
	       size_t size, bool synthesized);
int tasks_take_fork(struct tracker *tracker, struct watch *watch, const struct record *record);
int tasks_take_exit(struct tracker *tracker, struct watch *watch, const struct record *record);

/* exec.c */

int exec_find_host_layout(struct tracker *tracker);
int exec_take(struct tracker *tracker, struct watch *watch, const struct record *record);
bool exec_is_phantom(const struct tracker *tracker, const struct record_map *map);
int exec_take_map(struct tracker *tracker, struct watch *watch, const struct record *record,
		  struct mapping line, const struct file_identity *identity);

/* maps.c */

/* Who or what changes mappings. */
struct cause {
	uint32_t tid; /* 0: it was read in /proc. */
	enum call call;
	struct stack *stack;
	bool is_exact; /* The range is the call's own, and not a difference from the model. */
};

/* Asks for the content of an executable @region. Gives the caller its file; NULL for any other. */
int maps_request_file(struct tracker *tracker, const struct region *region, uint64_t generation,
		      uint32_t pid, uint32_t tid, uint64_t time, uint64_t exited_at,
		      struct file **ret);
/* @region as a mapping, whose file the caller owns. */
int maps_resolve(struct tracker *tracker, const struct region *region, uint64_t time, bool may_wait,
		 struct mapping *ret, struct file_identity *ret_identity);
/* Maps a range of @line afresh. */
int maps_put(struct tracker *tracker, struct watch *watch, const struct mapping *line,
	     uint64_t start, uint64_t end, struct cause cause);
/* Makes a range of the model show @line. Returns how many events that took, or counts them only. */
int maps_overlay(struct tracker *tracker, struct watch *watch, const struct mapping *line,
		 uint64_t start, uint64_t end, struct cause cause, bool only_count);
int maps_remove(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end,
		struct cause cause);
int maps_take(struct tracker *tracker, struct watch *watch, struct record *record);

/* calls.c */

int calls_take(struct tracker *tracker, struct watch *watch, const struct record *record);
int calls_take_unpaired(struct tracker *tracker, struct watch *watch, const struct record *record);

/* samples.c */

int samples_take(struct tracker *tracker, struct watch *watch, const struct record *record);
/* Gives the caller the stack with which @tid entered its last mapping call, or NULL. */
struct stack *samples_claim_call_stack(struct tracker *tracker, uint32_t tid);
void samples_drop_call_stacks(struct tracker *tracker);

static inline bool record_may_wait(const struct record *record, uint64_t patience)
{
	return record->chunk && clock_now() < record->chunk->arrived_at + patience;
}

/* schedule.c */

void schedule_maps(struct tracker *tracker, struct ledger *ledger, uint64_t when);
void schedule_facts(struct tracker *tracker, struct watch *watch, uint64_t when, unsigned wanted);
/* The process has run, or has mapped something. */
void schedule_activity(struct tracker *tracker, struct watch *watch, bool has_mapped);
void schedule_after_maps(struct tracker *tracker, struct watch *watch, const struct look *look,
			 bool has_changed);
void schedule_after_facts(struct tracker *tracker, struct watch *watch, const struct look *look);
int schedule_run(struct tracker *tracker);

/* inquiry.c */

bool inquiry_has_room(const struct tracker *tracker);
/* Does nothing if a look at @pid is under way. */
int inquiry_ask(struct tracker *tracker, uint32_t pid, unsigned what, bool discovers, bool urgent);
int inquiry_collect(struct tracker *tracker);
/* Applies the arrived looks that ended before @time. */
int inquiry_apply_until(struct tracker *tracker, uint64_t time);
void inquiry_free_all(struct tracker *tracker);

/* reconcile.c */

int reconcile_facts(struct tracker *tracker, struct watch *watch, const struct look *look);
int reconcile_process(struct tracker *tracker, const struct inquiry *inquiry);
int reconcile_list(struct tracker *tracker, const struct look *look);

/* compare.c */

int compare_maps(struct tracker *tracker, struct watch *watch, const struct look *look);
