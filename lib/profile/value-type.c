#include "profile/value-type.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

static const struct profile_values values_by_type[PROFILE_TYPE_COUNT] = {
	[PROFILE_CPU] = {
		.count = { "samples", "sample", UNIT_COUNT },
		.weight = { "cpu", "CPU time", UNIT_NANOSECONDS },
		.shows_count = true, /* As perf does, and flamegraph.pl expects. */
	},
	[PROFILE_BYTES] = {
		.count = { "mappings", "mapping", UNIT_COUNT },
		.weight = { "mapped", "mapped memory", UNIT_BYTES },
	},
	[PROFILE_FAULTS] = {
		.count = { "samples", "sample", UNIT_COUNT },
		.weight = { "faults", "page faults", UNIT_COUNT },
	},
};

const struct profile_values *profile_values_of(enum profile_type type)
{
	assert(type < PROFILE_TYPE_COUNT && values_by_type[type].count.name);
	return &values_by_type[type];
}

const char *value_unit_name(enum value_unit unit)
{
	static const char *const names[] = {
		[UNIT_COUNT] = "count",
		[UNIT_NANOSECONDS] = "nanoseconds",
		[UNIT_BYTES] = "bytes",
	};

	return names[unit];
}

struct formatted format_value(uint64_t value, enum value_unit unit)
{
	struct formatted number;

	switch (unit) {
	case UNIT_NANOSECONDS:
		return format_span(value);
	case UNIT_BYTES:
		return format_size(value);
	case UNIT_COUNT:
		break;
	}
	snprintf(number.text, sizeof(number.text), "%" PRIu64, value);
	return number;
}
