/*
 * The page faults of the selected processes and of their descendants, summed by place and kind.
 *
 * Descendants count because copy-on-write is paid for by children. Every fault is in exactly one
 * row, so the rows' sum is the total, even after small rows have been folded together.
 */
#pragma once

#include "profile/profile.h"
#include "replay/replay.h"
#include "symbols/symbolizer.h"

/* Beyond this many rows, the smaller half is summed by name alone, so that memory stays bounded. */
#define FAULT_ROWS_MAX 65536

enum fault_grouping {
	FAULTS_BY_MAPPING, /* Processes that have it at the same address share a row. */
	FAULTS_BY_FUNCTION,
	FAULTS_BY_STACK,
	FAULTS_BY_PROCESS,
};

struct fault_row {
	uint64_t count; /* Faults, not samples of them. */
	uint8_t kind;
	/* By mapping: its path, NULL if anonymous. By process: its comm. */
	struct text *name;
	/* By mapping. 0 for the sum of a name's smaller mappings, and where none is known. */
	uint64_t start;
	bool unmapped; /* No mapping is known at the address. */
	/* By function, which is its leaf, or by stack. Its depth is 0 if there is none. */
	const struct profile_stack *stack;
	/* By mapping or process. 0 if several processes share the row. */
	uint32_t pid;
	struct process_id process;

	uint64_t anchor; /* With @name and @kind, what tells rows apart. */
};

/* It starts zeroed. */
struct faults {
	ARRAY(struct fault_row *) rows; /* Largest first. */
	struct profile names;		/* Holds the rows' stacks. */
	struct coverage coverage;	/* With the gaps of descendants. */
	uint64_t period;		/* The most faults that one sample stood for. */
	uint64_t page_size;
	bool met_process;
	bool folded; /* FAULT_ROWS_MAX was reached. */
};

void faults_done(struct faults *faults);

/* Reads all of @replay. -ENOMSG if faults were not recorded in its window. */
int faults_measure(struct replay *replay, enum fault_grouping grouping,
		   struct symbolizer *symbolizer, struct faults *faults, struct mmapd_error *err);
