/*
 * A map site is to a mapping what an allocation site is to a block of memory: the stack that made
 * it, together with the name of what it maps. The page's data calls it an origin.
 *
 * Sites are numbered in the order in which they are met, and named at the end. Their number is
 * bounded: beyond that, a new site loses its stack, and then its name.
 */
#pragma once

#include "profile/collector.h"
#include "report/report.h"

/* It starts zeroed. Functions return 0 or -ENOMEM. */
struct map_sites {
	ARRAY(struct map_site *) all;
	struct hashset set;
	struct collector *collector;
	struct profile named;
	size_t frames;
	bool overflowed; /* There were too many, and later ones lost their stack or name. */
};

void map_sites_done(struct map_sites *sites);

int map_sites_find(struct map_sites *sites, const struct process *process,
		   const struct mapping *mapping, uint32_t *ret);

/*
 * Gives the empty @mapped a stack without weight for each site, with the site's number as its
 * index, and the mapping's name as its leaf.
 */
int map_sites_name(struct map_sites *sites, struct symbolizer *symbolizer, struct profile *mapped);
