/*
 * An object's source lines in the store: an entry that has a range of one byte for each address
 * that a stack has had, with its text as the name. It is written anew as addresses are added.
 */
#pragma once

#include "symbols/line-source.h"
#include "symbols/store.h"

/* Reads those of the sorted @addresses that the entry lacks, and adds them. Reorders them. */
int line_store_add(struct store *store, const struct object *object,
		   const struct line_source *source, struct confinement *confinement,
		   uint64_t *addresses, size_t n);
