/*
 * An exec, whose MMAP2 records do not quite describe the address space that it builds.
 *
 * The loader first maps a whole image, to find room, and then gives back all but the first segment.
 * For a large alignment it gives back that too, and starts again. Only the fall in the total shows
 * it. So each line of a file is held, and trimmed from its end until the sizes agree.
 */
#pragma once

#include "track/discovery.h"

int exec_take(struct discovery *discovery, struct tracked_process *process,
	      const struct record *record);

/* The arguments are put together on a stack at the very top, even by an exec that then fails. */
bool exec_is_phantom(const struct host_layout *layout, const struct region *region);

/* Returns whether @region is still a part of an exec, and ends that if not. */
bool exec_goes_on(struct mm_state *mm, const struct region *region);

int exec_take_map(struct tracked_process *process, const struct record *record,
		  const struct mapping *line);

/* For RAW_EXEC. */
int exec_take_step(struct tracked_process *process, uint64_t total_pages);
