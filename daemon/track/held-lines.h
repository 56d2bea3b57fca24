/*
 * An MMAP2 that only fills a hole is logged at once. Any other could be an mprotect, a MAP_FIXED,
 * the first growth of the heap, or an image that the loader is about to trim. Each of those calls
 * gives a BPF record before it releases the lock, so the line is held until that record says which.
 *
 * An address space holds at most one line, and only while it is traced.
 */
#pragma once

#include "track/edits.h"

/* It takes references of its own. */
void held_line_keep(struct tracked_process *process, const struct mapping *line,
		    struct cause cause);

/* How much the held line would add to the model. */
uint64_t held_line_growth(const struct tracked_process *process);

/* Logs it by the BPF record that follows it, of any thread. */
int held_line_explain(struct tracked_process *process, const struct record *record);

/* Logs it because another MMAP2 has come, from @tid. */
int held_line_displace(struct tracked_process *process, uint32_t tid);

/* Logs it with no explanation, before a gap or a change of source. */
int held_line_flush(struct tracked_process *process);

/* Gives up on the records that are overdue. */
int held_lines_tend(struct process_table *table);
