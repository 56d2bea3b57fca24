/*
 * The unwind tables in use. A worker loads one when a sample first needs it, and they are dropped
 * least recently used first. A table hangs on its file's cache entry, and @loaded lists exactly the
 * entries that have one. A table that is lent stays until the next tables_step(), or until its
 * entry is evicted.
 */
#pragma once

#include "files/file-cache.h"

/* What the tables may take, not counting the largest: see EH_FRAME_SIZE_MAX for that one. */
#define TABLES_CACHE_SIZE (24 * MIB)

/* It starts zeroed but for @cache, which it borrows. */
struct tables {
	struct file_cache *cache;
	ARRAY(struct file_entry *) loaded, retrying;
	uint64_t now; /* As of the last step. */
};

void tables_done(struct tables *tables);

/* As in struct code_source. */
struct unwind_table *tables_get(struct tables *tables, struct file_entry *entry, bool *ret_pending);

int tables_step(struct tables *tables, const struct model *model);

/* Frees the table of @entry, if it has one. */
void tables_drop(struct tables *tables, struct file_entry *entry);
