/*
 * When each mapping came and went, for the flame graph of mapped bytes and the address space
 * pictures.
 *
 * The model already knows when a live mapping was born, so nothing is kept here until it goes. Each
 * part of a mapping is entered exactly once: when it is unmapped or overwritten, or its process or
 * the window ends. A move or an mprotect ends a box in the picture, but not the life of its bytes.
 */
#pragma once

#include "report/boxes.h"
#include "report/map-sites.h"
#include "report/time-sums.h"

/* What is kept about an address space. It starts zeroed. */
struct space_history {
	uint32_t entity;
	bool is_pictured;
	uint64_t older_until; /* What was born up to this monotonic time is no growth. */
	struct space redrawn; /* Where a move or mprotect, at that "birth", began another box. */
};

/* Functions return 0 or -ENOMEM. */
struct mapping_history {
	struct report *report;
	const struct replay *replay;
	struct map_sites sites;
	struct time_sums sums;
	struct boxes boxes;
};

struct mapping_history mapping_history_for(struct report *report, const struct replay *replay);
void mapping_history_done(struct mapping_history *history);

/* Takes a map, unmap or move event, before it is applied. */
int mapping_history_take(struct mapping_history *history, struct space_history *owner,
			 const struct process *process, const struct event *event);

enum mappings_end {
	MAPPINGS_GONE,	  /* As by an exec. */
	MAPPINGS_EXITED,  /* For a single process, what it had then still counts as growth. */
	MAPPINGS_LASTING, /* The window has ended. */
};

/* Enters all that @process has. */
int mapping_history_end(struct mapping_history *history, struct space_history *owner,
			const struct process *process, enum mappings_end how);

int mapping_history_finish(struct mapping_history *history, struct symbolizer *symbolizer);
