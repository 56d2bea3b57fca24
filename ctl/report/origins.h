/* Numbers the distinct pairs of stack and name that mappings have, and names them at the end. */
#pragma once

#include "profile/collector.h"
#include "report/report.h"

/* It starts zeroed. Functions return 0 or -ENOMEM. */
struct origins {
	ARRAY(struct origin *) all;
	struct hashset set;
	struct collector *collector;
	struct profile named;
	size_t frames;
	bool overflowed; /* There were too many, and later ones lost their stack or name. */
};

void origins_done(struct origins *origins);

int origins_find(struct origins *origins, const struct process *process,
		 const struct mapping *mapping, uint32_t *ret);

/*
 * Gives the empty @mapped a stack without weight for each origin, with the origin's number as its
 * index, and the mapping's name as its leaf.
 */
int origins_name(struct origins *origins, struct symbolizer *symbolizer, struct profile *mapped);
