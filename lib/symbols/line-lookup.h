/* One object's source lines for a reader: from the store, or else from files that are at hand. */
#pragma once

#include "base/idmap.h"
#include "event/pool.h"
#include "symbols/line-source.h"

/* It starts zeroed. */
struct line_lookup {
	struct entry *stored; /* May be NULL. */
	struct idmap found;   /* Texts that the store lacked, by address. */
	size_t found_size;
	bool is_loaded, has_no_source;
};

void line_lookup_done(struct line_lookup *lookup);
size_t line_lookup_memory(const struct line_lookup *lookup);

/* Where to look. Without a @finder, only in the store. */
struct line_places {
	int log_dir_fd;
	const struct debug_finder *finder;
	struct confinement *confinement;
};

/* Prepares for these link-time addresses of @file, which it reorders. Returns 0 or -ENOMEM. */
int line_lookup_prepare(struct line_lookup *lookup, const struct file *file,
			const struct line_places *places, uint64_t *addresses, size_t n);

/* Lends the text for @address until the next call, or NULL. Returns 0 or -ENOMEM. */
int line_lookup_find(struct line_lookup *lookup, uint64_t address, const char **ret);
