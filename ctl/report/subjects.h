/*
 * Makes a report's subjects from a census, and says to which of them a process belongs. After the
 * whole come the census's processes, then its groups, and last one for all others.
 */
#pragma once

#include "report/census.h"

/* It starts zeroed. */
struct subjects {
	const struct census *census;
	struct idmap by_id, by_comm; /* By a hash of that text, the subject. */
};

void subjects_done(struct subjects *subjects);

/* These return 0 or -ENOMEM. */
int subjects_index(struct subjects *subjects, const struct census *census);

/* Also sets the number of slices, to what there is room for. */
int subjects_describe(const struct census *census, struct report *report);

uint32_t subject_of(const struct subjects *subjects, const struct process_id *id,
		    const struct text *comm);

/* For a process from another window: itself, else one of its name, else REPORT_EVERYTHING. */
uint32_t subject_like(const struct subjects *subjects, const struct process_id *id,
		      const struct text *comm);

static inline bool subject_is_process(const struct subjects *subjects, uint32_t subject)
{
	return subject != REPORT_EVERYTHING && subject <= subjects->census->processes.n;
}

/* The largest cap on each of @demands under which their sum is within @budget. */
uint64_t fair_share(const uint64_t *demands, size_t n, uint64_t budget);
