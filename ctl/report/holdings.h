/*
 * What each process holds at the end of each slice, by site and by age. From that the page sums
 * what `growth` would answer for any range.
 *
 * A process that has changed is counted afresh when a slice ends, with the rules of `growth`. A sum
 * that is as before only lasts longer, so a quiet process or a leak takes few holdings.
 */
#pragma once

#include "answers/baseline.h"
#include "report/holding-sums.h"
#include "report/map-sites.h"
#include "report/reservations.h"

/* What is kept about one process. It starts zeroed. */
struct holder {
	ARRAY(struct report_holding) lasting; /* Sorted, and without their @until. */
	struct reservations reservations;
	bool has_changed; /* Since it was last counted. */
	bool has_grown;	  /* Since it was first seen. */
};

void holder_done(struct holder *holder);

/* All but the first four start zeroed. Functions return 0 or -ENOMEM. */
struct holdings {
	struct report *report;
	const struct replay *replay;
	struct map_sites *sites;
	struct holding_sums sums;
	struct baselines baselines; /* The caller feeds them. */
	ARRAY(struct report_holding) fresh;
	uint64_t work, total_work; /* Mappings counted: for this slice, and for all. */
};

void holdings_done(struct holdings *holdings);

/* Takes an event that changes the mappings of @process, before it is applied. */
int holdings_take(struct holdings *holdings, struct holder *holder, const struct process *process,
		  const struct event *event);

/* Whether the holders are to be counted on the way from @slice to @next. */
bool holdings_are_due(struct holdings *holdings, uint32_t slice, uint32_t next);

/* Counts what @process has at the end of @slice. It is NULL if it has nothing any more. */
int holdings_count(struct holdings *holdings, struct holder *holder, uint32_t entity,
		   const struct process *process, uint32_t slice);

/* Counts what @process has as it ends. Only with @is_single, more than its growth. */
int holdings_count_final(struct holdings *holdings, const struct holder *holder, uint32_t entity,
			 const struct process *process, uint32_t slice, bool is_single);
