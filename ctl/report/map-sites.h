/*
 * A site is the stack that made a mapping or a block of memory, together with the name of what was
 * mapped and with what `growth` needs in order to tell a pool.
 *
 * Sites are numbered in the order in which they are met, and named at the end. Their number is
 * bounded: beyond that, a new site loses its stack, and then its name. A large one does so last.
 */
#pragma once

#include "profile/collector.h"
#include "report/report.h"

struct site_key {
	struct stack *stack;
	struct file *file; /* Only its path tells sites apart. */
	uint64_t size;	   /* And this does not. */
	enum mapping_shape shape;
	bool is_block, is_reserved, is_missed;
};

/* It starts zeroed. Functions return 0 or -ENOMEM. */
struct map_sites {
	ARRAY(struct map_site *) all;
	struct hashset set;
	struct collector *collector; /* The caller passes it each event. */
	size_t frames;
	bool overflowed; /* There were too many, and later ones lost their stack or name. */
};

int map_sites_start(struct map_sites *sites);
void map_sites_done(struct map_sites *sites);

int map_sites_find(struct map_sites *sites, const struct process *process,
		   const struct site_key *key, uint32_t *ret);

/* Hands them to @report. */
int map_sites_finish(struct map_sites *sites, struct symbolizer *symbolizer, struct report *report);
