/* The indexes of all segments. Bringing it up to date reads only what is new. */
#pragma once

#include "log/index.h"
#include "log/verify.h"

struct catalog_entry {
	uint64_t sequence, size;
	struct segment_index index;
	bool is_log; /* Something in it is sound. */
};

/* It starts zeroed. */
struct catalog {
	ARRAY(struct catalog_entry) segments; /* Oldest first. */
	ARRAY(struct log_epoch) epochs;	      /* As of catalog_list_epochs(). */
};

void catalog_done(struct catalog *catalog);

/* -ENODATA: the directory holds no log. */
int catalog_update(struct catalog *catalog, const struct log_directory *directory,
		   struct mmapd_error *err);

/* Returns 0 or -ENOMEM. */
int catalog_list_epochs(struct catalog *catalog);

/* Both are NULL if there is no epoch. */
void catalog_ends(const struct catalog *catalog, const struct log_epoch **ret_first,
		  const struct log_epoch **ret_last);

/* The epoch at @position, and the one before that. Either may be NULL. */
void catalog_find(const struct catalog *catalog, struct log_position position,
		  const struct log_epoch **ret, const struct log_epoch **ret_before);

bool catalog_is_sealed(const struct catalog *catalog);

int catalog_summarize(const struct catalog *catalog, const struct log_directory *directory,
		      struct log_summary *ret, struct mmapd_error *err);
