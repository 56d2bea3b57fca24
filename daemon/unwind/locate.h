/* Says which code an address of a process belongs to, and how to get past it. */
#pragma once

#include "unwind/code-source.h"
#include "unwind/table.h"

/* Set the first four. The rest remembers the last mapping, since callers are often close by. */
struct locator {
	struct code_source source;
	const struct process *process;
	const struct architecture *machine; /* NULL if no table is of use. */
	bool may_wait;

	const struct mapping *mapping;
	const struct mapping *neighbour; /* Of the file whose code @mapping may be a copy of. */
	struct file *file;		 /* That of @mapping, or a member of it. */
	uint64_t offset;		 /* Of @mapping in @file. */
	struct unwind_table *table;
	bool is_generated;
};

/* Lent until the next call. */
struct location {
	struct frame frame;
	const struct rule *rule;
	const struct unwind_table *table; /* For the rule's expressions. */
};

/* Lends the executable mapping at @address, or NULL. */
const struct mapping *locate_mapping(const struct locator *locator, uint64_t address);

/* Returns 1; 0 if @address is not in executable memory; -EAGAIN as unwind() does; or -ENOMEM. */
int locate(struct locator *locator, uint64_t address, struct location *ret);
