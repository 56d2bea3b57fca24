/*
 * The births, names and exits of threads. A process ends with its last one.
 *
 * An exit is remembered for some seconds, because samples and readings of /proc can follow it, and
 * must not bring the thread back. A new holder of the number ends that.
 */
#pragma once

#include "track/processes.h"

bool thread_has_exited(const struct process_table *table, uint32_t tid);
int thread_remember_exit(struct process_table *table, uint32_t tid);
void threads_forget_exits(struct process_table *table);

/* Adds one whose birth was not seen. @comm may be NULL. */
int thread_add(struct tracked_process *process, uint32_t tid, const char *comm);
int thread_name(struct tracked_process *process, uint32_t tid, const char *name, size_t size,
		bool synthesized);

/* These three can remove a process from the table. */
int thread_end(struct process_table *table, uint32_t tid, enum exit_kind kind);
int threads_end_all(struct tracked_process *process, enum exit_kind kind);

/* The number has a new holder, so whoever has it in the model has exited unseen. */
int thread_vacate(struct process_table *table, uint32_t tid);
