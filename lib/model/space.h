/*
 * An address space: disjoint mappings in address order. Copies share their tree until they differ:
 * a copy takes O(1), and a change O(log n) for each mapping that it touches. A space starts zeroed.
 *
 * Changes return 0 or -ENOMEM. After -ENOMEM the space is sound, but may be half changed.
 */
#pragma once

#include "model/mapping.h"

/* Beyond this many mappings, a new one merges into a like neighbour and takes its birth. */
#define SPACE_MAPPINGS_MAX 262144

struct space {
	struct tree_node *root;
	size_t n_mappings;
	size_t n_lines; /* What vm.max_map_count limits. */
	uint64_t bytes[KIND_COUNT];
};

void space_done(struct space *space);

/* The caller owns the copy. */
struct space space_copy(const struct space *space);

/* These lend a mapping until the space changes. The one that holds @address, or NULL: */
const struct mapping *space_find(const struct space *space, uint64_t address);
/* The first that ends above @address, or NULL: */
const struct mapping *space_next(const struct space *space, uint64_t address);

/* The body must not change the space. */
#define SPACE_FOREACH_IN(space, from, to, each)                                                    \
	for (const struct mapping *each = space_next(space, from); (each) && (each)->start < (to); \
	     (each) = space_next(space, (each)->end))
#define SPACE_FOREACH(space, each) SPACE_FOREACH_IN(space, 0, UINT64_MAX, each)

/*
 * The next line of /proc/PID/maps, from the first mapping that ends above @address, with the birth
 * of its oldest part. It borrows file and stack. Returns false at the end.
 */
bool space_next_line(const struct space *space, uint64_t address, struct mapping *ret);

/* Where the line that holds @mapping ends. O(log n), however many parts it has. */
uint64_t space_line_end(const struct space *space, const struct mapping *mapping);

uint64_t space_total_bytes(const struct space *space);

/* Returns how much of *@start to *@end is mapped and, unless 0, narrows the range around that. */
uint64_t space_measure(const struct space *space, uint64_t *start, uint64_t *end);

/* Replaces what is in @mapping's range. @joins_above joins the next mapping to it. */
int space_map(struct space *space, const struct mapping *mapping, bool joins_above);

/* As space_map(), but pages that were there already only change their permissions and name. */
int space_protect(struct space *space, const struct mapping *mapping, bool joins_above);

int space_unmap(struct space *space, uint64_t start, uint64_t end);

/* What lies opposite a hole in the source survives, as in the kernel. */
int space_move(struct space *space, const struct event_move *move);

/* Lets @notes, which are about the pages of @space, follow them in a @move that is yet to come. */
int space_carry_notes(struct space *notes, const struct space *space,
		      const struct event_move *move);

/*
 * Changes no mapping, but has @space share its tree with a @relative that has mostly the same ones,
 * as a copy would. Returns 1, 0 if they differ too much, or -ENOMEM.
 */
int space_share(struct space *space, const struct space *relative);
