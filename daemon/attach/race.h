/*
 * Attaching to each thread of a process that goes on running. A task inherits its creator's events
 * early in its birth, and shows in /proc only later, so one that is born meanwhile can have all,
 * some or none of them; and it can start others before it is found.
 *
 * A thread is covered if it was attached to, or if its FORK record shows that a covered thread
 * started it after that. A race lasts from an attach until a roll call, a listing of the threads,
 * finds only covered ones. From then on inheritance does the rest. track/attach-verify.c is the
 * judge.
 */
#pragma once

#include "attach/attach.h"
#include "base/clock.h"

/* From inheriting events to the FORK record. */
#define BIRTH_TIME_MAX (20 * MSEC)

struct race {
	uint32_t pid;
	uint32_t probes; /* Those that a thread may lack. */
	bool in_doubt;	 /* There is reason to think that one does, or did. */
	uint64_t since;
	uint64_t call_due, called_at; /* The roll call. @called_at is 0 until then. */
	struct idmap suspects;	      /* The threads that it found, unless known to be covered. */

	struct idmap covered; /* By tid. */
	unsigned attempts;
	uint32_t generation, former_probes; /* For races_undo(). */
};

/*
 * Opens @probes for every thread of @pid. Returns 0, -ESRCH or another negative errno. The race is
 * on even after a failure, unless that is -ENOMEM.
 */
int race_begin(struct attach *attach, uint32_t pid, uint32_t probes, bool in_doubt);
void race_end(struct attach *attach, uint32_t pid);

/* These return 0 or -ENOMEM. The second is for after a roll call that has left suspects. */
int race_call_roll(struct attach *attach, struct race *race);
int race_try_again(struct attach *attach, struct race *race);

/* Takes a FORK record of the race's process. Returns 1 if the new task is covered, 0 or -ENOMEM. */
int race_take_fork(struct race *race, uint32_t parent_tid, uint32_t pid, uint32_t tid,
		   uint64_t time);
void race_take_exit(struct attach *attach, uint32_t pid, uint32_t tid);

/* The events of the newest generation have been closed again. */
void races_undo(struct attach *attach);
void races_done(struct attach *attach);
