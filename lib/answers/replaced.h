/*
 * The programs and libraries whose paths have come to lead to other content. A question about last
 * Tuesday has to know of Wednesday's update, so this is learned in a pass of its own.
 */
#pragma once

#include "answers/lifetimes.h"
#include "base/idmap.h"

/* It starts zeroed. */
struct replaced {
	struct idmap times; /* By a hash of device, path and content. */
};

void replaced_done(struct replaced *replaced);

/* For a caller that makes such a pass anyway. Returns 0 or -ENOMEM. */
int replaced_take(struct replaced *replaced, const struct event_object *event);

/* Reads all of @replay, which the caller can then ask for its coverage. */
int replaced_read(struct replaced *replaced, struct replay *replay, struct mmapd_error *err);

/* Reads the log from @since, which is 0 for its start, to its end. */
int replaced_learn(struct replaced *replaced, const char *dir, uint64_t since,
		   struct mmapd_error *err);

/* The wall time at which the file of @lifetime was replaced, during it or later; or 0. */
uint64_t replaced_at(const struct replaced *replaced, const struct lifetime *lifetime);
