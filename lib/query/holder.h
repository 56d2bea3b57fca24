/*
 * The files that one process has mapped: for each, the bytes under each set of permissions. A
 * lifetime starts with the first of those bytes and ends with the last. Functions return 0 or
 * -ENOMEM, or what the sink returned.
 */
#pragma once

#include "base/hashset.h"
#include "query/lifetimes.h"

struct holder {
	struct process_id id;
	uint32_t pid, inner_pid;
	struct text *comm, *cgroup;
	bool selected; /* Only then does a sink get its lifetimes. */
	struct hashset holdings;
	ARRAY(struct holding *) emptied; /* Since the last holder_settle(). May have repeats. */
};

void holder_free(struct holder *holder);

/* Unless @exact, @since is only when the mapping was found. Times are wall times. */
int holder_gain(struct holder *holder, const struct mapping *mapping, uint64_t since, bool exact);
int holder_inherit(struct holder *child, const struct holder *parent, uint64_t now);

/* Takes off what @space has in a range. No lifetime ends yet, since a gain may keep it going. */
int holder_lose(struct holder *holder, const struct space *space, uint64_t start, uint64_t end);
int holder_lose_all(struct holder *holder);

/* Ends the lifetimes that have no bytes left. Unless @exact, @now is when that was found. */
int holder_settle(struct holder *holder, uint64_t now, bool exact, lifetime_sink ended,
		  void *context);

/* Shows @visit the lifetimes that go on, by path. */
int holder_visit(const struct holder *holder, lifetime_sink visit, void *context);
