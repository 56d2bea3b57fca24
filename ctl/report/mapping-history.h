/*
 * When each mapping came and went, and through whom, for the address space pictures.
 *
 * The model already knows when a live mapping was born, so nothing is kept here until it goes. Each
 * part of a mapping becomes a box exactly once: when it is unmapped, overwritten, moved or
 * protected, or its process or the window ends.
 */
#pragma once

#include "report/boxes.h"
#include "report/map-sites.h"

/* What is kept about an address space. All but @entity starts zeroed. */
struct space_history {
	uint32_t entity;
	struct space redrawn; /* Where a move or mprotect, at that "birth", began another box. */
	struct idmap files;   /* Those that have a box which is sure to be shown. */
};

void space_history_done(struct space_history *owner);

/* Functions return 0 or -ENOMEM. */
struct mapping_history {
	const struct replay *replay;
	struct map_sites *sites;
	struct boxes boxes;
};

/* Takes each event of a process that is pictured, before it is applied. */
int mapping_history_take(struct mapping_history *history, struct space_history *owner,
			 const struct process *process, const struct event *event);

/* Ends the boxes of all that @process has. */
int mapping_history_end(struct mapping_history *history, struct space_history *owner,
			const struct process *process, enum box_end ending);
