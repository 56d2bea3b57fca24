/* The indexes of all segments. Bringing it up to date reads only what is new. */
#pragma once

#include "log/index.h"
#include "log/summary.h"

struct listed_segment {
	uint64_t sequence, size;
	struct segment_index index;
	bool is_log; /* Something in it is sound. */
};

/* It starts zeroed. */
struct segment_list {
	ARRAY(struct listed_segment) segments; /* Oldest first. */
	ARRAY(struct log_epoch) epochs;	       /* As of segment_list_gather_epochs(). */
};

void segment_list_done(struct segment_list *list);

/* -ENODATA: the directory holds no log. */
int segment_list_update(struct segment_list *list, const struct log_directory *directory,
			struct mmapd_error *err);

/* Returns 0 or -ENOMEM. */
int segment_list_gather_epochs(struct segment_list *list);

/* Both are NULL if there is no epoch. */
void segment_list_ends(const struct segment_list *list, const struct log_epoch **ret_first,
		       const struct log_epoch **ret_last);

/* The epoch at @position, and the one before that. Either may be NULL. */
void segment_list_find(const struct segment_list *list, struct log_position position,
		       const struct log_epoch **ret, const struct log_epoch **ret_before);

bool segment_list_is_sealed(const struct segment_list *list);

int segment_list_summarize(const struct segment_list *list, const struct log_directory *directory,
			   struct log_summary *ret, struct mmapd_error *err);
