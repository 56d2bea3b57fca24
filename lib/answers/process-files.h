/*
 * The files that one process has mapped: for each, the bytes under each set of permissions. A
 * lifetime starts with the first of those bytes and ends with the last. Functions return 0 or
 * -ENOMEM, or what the sink returned.
 */
#pragma once

#include "answers/lifetime.h"
#include "base/array.h"
#include "base/hashset.h"

struct process_files {
	struct process_id id;
	uint32_t pid, inner_pid;
	struct text *comm, *cgroup;
	struct pod pod;
	bool selected; /* Only then does a sink get its lifetimes. */
	struct hashset uses;
	ARRAY(struct file_use *)
	emptied; /* Since the last process_files_settle(). May have repeats. */
};

void process_files_free(struct process_files *files);

/* Unless @exact, @since is only when the mapping was found. Times are wall times. */
int process_files_gain(struct process_files *files, const struct mapping *mapping, uint64_t since,
		       bool exact);
int process_files_inherit(struct process_files *child, const struct process_files *parent,
			  uint64_t now);

/* Takes off what @space has in a range. No lifetime ends yet, since a gain may keep it going. */
int process_files_lose(struct process_files *files, const struct space *space, uint64_t start,
		       uint64_t end);
int process_files_lose_all(struct process_files *files);

/* Ends the lifetimes that have no bytes left. Unless @exact, @now is when that was found. */
int process_files_settle(struct process_files *files, uint64_t now, bool exact, lifetime_sink ended,
			 void *context);

/* Shows @visit the lifetimes that go on, by path. */
int process_files_visit(const struct process_files *files, lifetime_sink visit, void *context);
