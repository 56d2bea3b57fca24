/*
 * What the two sums of a profile's stacks mean. The count is of observations, such as samples or
 * mappings. The weight is what those stand for, such as CPU time or bytes, and shares go by it.
 *
 * Whatever shows a profile takes names and units from here, so a new type of profile needs a row in
 * the table and someone to collect it, and no change to a table, an export or a flame graph.
 */
#pragma once

#include "base/format.h"

enum profile_type {
	PROFILE_UNTYPED, /* Nothing has been collected yet, or it only holds names. */
	PROFILE_CPU,
	PROFILE_BYTES,
	PROFILE_FAULTS,
	PROFILE_TYPE_COUNT,
};

enum value_unit {
	UNIT_COUNT,
	UNIT_NANOSECONDS,
	UNIT_BYTES,
};

struct value_type {
	const char *name;  /* As a sample type of pprof: "samples", "cpu". */
	const char *label; /* In a sentence. That of a count is singular: "sample", "CPU time". */
	enum value_unit unit;
};

struct profile_values {
	struct value_type count, weight;
	/* Where there is room for one number, as in folded stacks, it is the count. */
	bool shows_count;
};

/* @type is not PROFILE_UNTYPED. */
const struct profile_values *profile_values_of(enum profile_type type);

/* As pprof spells it: "count", "nanoseconds", "bytes". */
const char *value_unit_name(enum value_unit unit);

/* For a person to read: "300", "1.5 s", "12M". */
struct formatted format_value(uint64_t value, enum value_unit unit);
