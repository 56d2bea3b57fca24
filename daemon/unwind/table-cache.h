/* The unwind tables in use. They are loaded on demand, and dropped least recently used first. */
#pragma once

#include "files/file-cache.h"

/* What the tables may take, not counting the largest: see UNWIND_TABLE_SIZE_MAX for that one. */
#define TABLES_CACHE_SIZE (24 * MIB)

/* It starts zeroed but for @cache, which it borrows. */
struct tables {
	struct file_cache *cache;
	ARRAY(struct file_entry *) loaded, retrying;
	uint64_t now; /* As of the last step. */
};

void tables_done(struct tables *tables);

/* As in struct code_source. */
struct unwind_table *tables_get(struct tables *tables, struct file_entry *known, bool *ret_pending);

int tables_step(struct tables *tables, const struct model *model);

/* Frees the table of @known, if it has one. */
void tables_drop(struct tables *tables, struct file_entry *known);
