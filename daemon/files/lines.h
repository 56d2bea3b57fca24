/*
 * Puts the source lines of the addresses in recorded stacks into the store, so that they outlast
 * the file. Addresses are gathered for each file, and a worker has them looked up in batches, by a
 * confined process (symbols/line-source.h).
 *
 * A batch can take seconds, so they come ever more rarely, and all of them together get a fixed
 * share of a core. A file that has lines is held open for as long as it is mapped. When the last
 * mapping goes, so may the file, and its batch is read at once.
 */
#pragma once

#include "files/file-cache.h"

/* It starts zeroed but for @cache, which it borrows. */
struct lines {
	struct file_cache *cache;
	ARRAY(struct file_entry *) active; /* Those that have addresses, a job or a handle. */
	struct idmap noted;		   /* Frames, by their hash. */
	uint64_t noted_since, scanned_at;
	uint64_t paid_at; /* When the CPU time spent so far will have been earned. */
	bool is_reading, is_finishing, has_warned;
};

void lines_done(struct lines *lines);

/* @frame is in the code of @entry. Returns 0 or -ENOMEM. */
int lines_note(struct lines *lines, struct file_entry *entry, const struct frame *frame);

int lines_step(struct lines *lines, const struct model *model);

/* After this, steps read all that is left. */
void lines_finish(struct lines *lines);
bool lines_pending(const struct lines *lines);
