/* A profile in the formats of other tools. These return 0 or a negative errno. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "profile/profile.h"

/*
 * Sorted lines of "comm;root;…;leaf value", with the count or the weight as the profile's type has
 * it. Stacks that differ only in pid or tag share a line.
 */
int folded_write(const struct profile *profile, FILE *file);

enum pprof_labels {
	PPROF_NO_LABELS,
	PPROF_OWNER_LABELS, /* "comm" and "pid" */
};

/*
 * Appends an uncompressed pprof message with @n of @profile's stacks from @first on, and only the
 * functions that those use, with ids in sequence. Its values are the count and the weight, and
 * its text is valid UTF-8.
 */
int pprof_encode(const struct profile *profile, size_t first, size_t n, enum pprof_labels labels,
		 struct buffer *out);

/* All of @profile, compressed with gzip as pprof files are. */
int pprof_write(const struct profile *profile, FILE *file);
