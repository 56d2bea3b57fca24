/*
 * Checks each pending attach (attach/pending-attach.h) against the records. From the first sign
 * that a thread may lack events, its address space is uncertain, and stays so until a listing of
 * the threads has found only confirmed ones. With events for each CPU no attach is ever pending,
 * and all of this does nothing.
 */
#pragma once

#include "track/discovery.h"

/* Puts the address space in doubt again if one of its threads may lack events. */
int attach_verify_keep_doubt(struct attach *attach, struct tracked_process *process);

/* Whether a process whose fork was not seen may lack events. @start is CLOCK_BOOTTIME. */
bool attach_verify_may_lack(const struct discovery *discovery, uint32_t pid, uint64_t start);

/* Attaches to a process that may lack @probes. */
int attach_verify_late(struct attach *attach, struct tracked_process *process, uint32_t probes);

/* A thread of the process @parent_pid has just started @tid, which belongs to @process. */
int attach_verify_birth(struct attach *attach, struct tracked_process *process, uint32_t tid,
			uint32_t parent_pid, uint32_t parent_tid);

int attach_verify_tend(struct discovery *discovery);
