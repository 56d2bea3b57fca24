/*
 * Opening and closing single perf events. A source is one event, on one CPU, that writes to one of
 * that CPU's rings. A closed source stays in the table until attach_forget(), because its records
 * may still wait to be decoded. @n_open counts only the open ones.
 */
#pragma once

#include "attach/attach-state.h"

typedef ARRAY(uint64_t) id_list;

/* How many may be open, within the limit on descriptors. */
size_t sources_max(const struct attach *attach);

/* Opens and enables @probes for @tid on @cpu. Adds their ids to @ids, unless that is NULL. */
int sources_open(struct attach *attach, uint32_t probes, int tid, int cpu, id_list *ids);

/* This also takes the event from every task that inherited it. */
void source_close(struct attach *attach, struct source *source);

/* Closes the events that no living task has. */
void sources_close_orphans(struct attach *attach);

/* How many records @ring has dropped since the last call. Returns false if that is unknown. */
bool attach_count_losses(struct attach *attach, const struct ring *ring, uint64_t *ret);

/* The CPU time that the sampling events of tasks have counted, with that of tasks that inherited
 * them. */
uint64_t attach_task_cpu_time(const struct attach *attach);

/* Forgets the sources that were closed before @time. */
void attach_forget(struct attach *attach, uint64_t time);
