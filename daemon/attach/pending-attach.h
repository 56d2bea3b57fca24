/*
 * Attaching to each thread of a process that goes on running. A task inherits its creator's events
 * early in its birth, and shows in /proc only later, so one that is born meanwhile can have all,
 * some or none of them; and it can start others before it is found.
 *
 * A thread is confirmed if events were opened on it, or if its FORK record shows that a confirmed
 * thread started it after that; cloning.h tells. An attach is pending until a listing of the
 * threads finds only confirmed ones. From then on inheritance does the rest. track/attach-verify.c
 * decides when that is.
 */
#pragma once

#include "attach/attach-state.h"
#include "base/clock.h"

/* Lets the births that are under way finish, which saves attempts. Nothing rests on its length. */
#define LISTING_PAUSE (20 * MSEC)

struct pending_attach {
	uint32_t pid;
	uint32_t probes; /* Those that a thread may lack. */
	bool in_doubt;	 /* There is reason to think that one does, or did. */
	uint64_t since;
	uint64_t list_due, listed_at; /* The listing that may end it. @listed_at is 0 until then. */
	struct idmap unconfirmed;     /* The threads that it found, unless confirmed since. */

	struct idmap confirmed; /* By tid. */
	unsigned attempts;
	uint32_t generation, former_probes; /* For pending_attaches_undo(). */
};

/*
 * Opens @probes for every thread of @pid. Returns 0, -ESRCH or another negative errno. The attach
 * is pending even after a failure, unless that is -ENOMEM.
 */
int pending_attach_begin(struct attach *attach, uint32_t pid, uint32_t probes, bool in_doubt);
void pending_attach_end(struct attach *attach, uint32_t pid);

/* These return 0 or -ENOMEM. The second is for when a listing has left unconfirmed threads. */
int pending_attach_list_threads(struct attach *attach, struct pending_attach *pending);
int pending_attach_retry(struct attach *attach, struct pending_attach *pending);

/* Takes a FORK record of that process. Returns 1 if the new task is confirmed, 0 or -ENOMEM. */
int pending_attach_take_fork(struct pending_attach *pending, uint32_t parent_tid, uint32_t pid,
			     uint32_t tid, bool may_lack);
void pending_attach_take_exit(struct attach *attach, uint32_t pid, uint32_t tid);

/* The events of the newest generation have been closed again. */
void pending_attaches_undo(struct attach *attach);
void pending_attaches_done(struct attach *attach);
