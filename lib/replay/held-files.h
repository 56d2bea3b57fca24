/* Keeps files alive for the sake of their objects: the pool forgets both with the last reference.
 */
#pragma once

#include "base/idmap.h"
#include "event/pool.h"

/* It starts zeroed. */
struct held_files {
	struct idmap by_address;
};

void held_files_done(struct held_files *held);

/* When it is full, it lets go of the others. Returns 0 or -ENOMEM. */
int held_files_add(struct held_files *held, struct file *file);
