/*
 * An entity is what a reader of the page can select: everything, one process, or a group of them.
 * The page's data calls it a subject.
 *
 * Entities are numbered from a prescan: the whole, then its processes, then its groups, and last
 * one for all others. So any process has an entity, even one that the prescan did not see.
 */
#pragma once

#include "report/prescan.h"

/* It starts zeroed. */
struct entities {
	const struct prescan *prescan;
	struct idmap by_id, by_comm; /* By a hash of that text, the entity. */
};

void entities_done(struct entities *entities);

/* These return 0 or -ENOMEM. */
int entities_index(struct entities *entities, const struct prescan *prescan);

/* Also sets the window, with as many slices as there is room for. */
int entities_describe(const struct entities *entities, struct report *report);

uint32_t entity_of(const struct entities *entities, const struct process_id *id,
		   const struct text *comm);

/* The tag of a sample from another window: its process's, else a namesake's, else the whole's. */
uint64_t entity_baseline_tag(const struct entities *entities, const struct process_id *id,
			     const struct text *comm);

static inline bool entity_is_process(const struct entities *entities, uint32_t entity)
{
	return entity != REPORT_EVERYTHING && entity <= entities->prescan->processes.n;
}

/* The largest cap on each of @demands under which their sum is within @budget. */
uint64_t fair_share(const uint64_t *demands, size_t n, uint64_t budget);
