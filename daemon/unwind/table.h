/*
 * An object's unwind information, copied into memory so that unwinding never touches a file. The
 * rule for an instruction is worked out when it is first met, and then kept.
 */
#pragma once

#include "base/cleanup.h"
#include "base/macro.h"
#include "symbols/debug-file.h"
#include "unwind/rule.h"

/* A table that has the rules of this many instructions forgets them all. */
#define UNWIND_TABLE_RULES_MAX 49152

struct unwind_table;

/*
 * Reads @file, which may lie or shrink, and its @debug file if that is open. Any thread may call
 * it; the table then belongs to one thread at a time. -ENODATA: it is no code for this machine.
 * -EFBIG: above the limit.
 */
int unwind_table_load(const struct elf_file *file, const struct debug_file *debug,
		      struct unwind_table **ret);
void unwind_table_free(struct unwind_table *table);
DEFINE_CLEANUP(struct unwind_table *, unwind_table_free)

const struct architecture *unwind_table_architecture(const struct unwind_table *table);
const struct layout *unwind_table_layout(const struct unwind_table *table);

/* The memory that it holds now. It grows with use. */
size_t unwind_table_size(const struct unwind_table *table);

/* Lends the rule at @offset in the file, until the next call. NULL: out of memory. */
const struct rule *unwind_table_rule(struct unwind_table *table, uint64_t offset);

/* What a rule's operand refers to, for expression_evaluate(). */
struct cursor unwind_table_expression(const struct unwind_table *table, int32_t position);

struct code_position {
	uint64_t offset;   /* In the file. */
	uint64_t distance; /* From the first page of the image. */
};

/* Finds the code that a loader puts @below bytes under a mapping of the file from @offset on. */
bool unwind_table_code_below(const struct unwind_table *table, uint64_t offset, bool executable,
			     uint64_t below, struct code_position *ret);
