/*
 * The lives of mappings, for the flame graph of mapped bytes and the address space pictures. A
 * life is known once it is over, so each part of a mapping is entered when it goes.
 */
#pragma once

#include "report/boxes.h"
#include "report/cells.h"
#include "report/origins.h"

/* What is kept about an address space. It starts zeroed. */
struct lives_owner {
	uint32_t subject;
	bool is_pictured;
	uint64_t older_until; /* What was born up to this monotonic time is no growth. */
	struct space redrawn; /* Where a move or mprotect, at that "birth", began another box. */
};

/* Functions return 0 or -ENOMEM. */
struct lives {
	struct report *report;
	const struct replay *replay;
	struct origins origins;
	struct cells cells;
	struct boxes boxes;
};

struct lives lives_for(struct report *report, const struct replay *replay);
void lives_done(struct lives *lives);

/* Takes a map, unmap or move event, before it is applied. */
int lives_take(struct lives *lives, struct lives_owner *owner, const struct process *process,
	       const struct event *event);

enum lives_end {
	LIVES_GONE,    /* As by an exec. */
	LIVES_EXITED,  /* For a single process, what it had then still counts as growth. */
	LIVES_LASTING, /* The window has ended. */
};

/* Enters all that @process has. */
int lives_end(struct lives *lives, struct lives_owner *owner, const struct process *process,
	      enum lives_end how);

int lives_finish(struct lives *lives, struct symbolizer *symbolizer);
