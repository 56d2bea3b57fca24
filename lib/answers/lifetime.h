/* How long one process had one file mapped with one set of permissions. See lifetimes.h. */
#pragma once

#include "replay/selection.h"

/* It borrows what it points to, until the sink returns. */
struct lifetime {
	struct file *file; /* Backed. Its object, where known, has the build id. */
	struct process_id process;
	uint32_t pid, inner_pid;
	struct text *comm, *cgroup; /* As last seen. Each may be NULL. */
	struct pod pod;
	uint64_t since; /* Wall time; it may lie before the window. */
	uint64_t until; /* Wall time; 0 while it is mapped. */
	uint8_t perms;
	bool certain; /* False if an end of it was only found afterwards, in /proc. */
};

/* Whether the path of its file is known to lead to other content by now. */
static inline bool lifetime_is_stale(const struct lifetime *lifetime)
{
	return lifetime->file->object && lifetime->file->object->replaced_at;
}

/* Returns 0 or a negative errno, which the function that called it returns. */
typedef int (*lifetime_sink)(void *context, const struct lifetime *lifetime);
