/* The unwind tables in use. They are loaded on demand, and dropped least recently used first. */
#pragma once

#include "objects/catalog.h"

/* What the tables may take, not counting the largest: see UNWIND_TABLE_SIZE_MAX for that one. */
#define TABLES_CACHE_SIZE (24 * MIB)

/* It starts zeroed but for @catalog, which it borrows. */
struct tables {
	struct catalog *catalog;
	ARRAY(struct known *) loaded, retrying;
	uint64_t now; /* As of the last step. */
};

void tables_done(struct tables *tables);

/* As objects_unwind_table(). */
struct unwind_table *tables_get(struct tables *tables, struct known *known, bool *ret_pending);

int tables_step(struct tables *tables, const struct model *model);

/* Frees the table of @known, if it has one. */
void tables_drop(struct tables *tables, struct known *known);
