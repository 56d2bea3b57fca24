/*
 * The threads that take snapshots, so that a process whose /proc files block holds up no event.
 * They share one lane of a work queue, and each has its own channel to the broker. Snapshots may
 * finish in any order.
 */
#pragma once

#include "snapshot/proc-snapshot.h"

struct proc_readers;

/* They add to the eventfd @wake_fd when they run short of work. */
int proc_readers_start(struct broker *broker, int wake_fd, struct proc_readers **ret);

/* Cancels the broker's requests if one is still waiting. The caller frees the snapshots afterwards.
 */
void proc_readers_free(struct proc_readers *readers);

/* They borrow @snapshot until it has been collected. */
void proc_readers_ask(struct proc_readers *readers, struct proc_snapshot *snapshot, bool urgent);

/* Returns the finished snapshots as a list, oldest first. */
struct proc_snapshot *proc_readers_collect(struct proc_readers *readers);
