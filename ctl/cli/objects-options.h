/* What `objects` and `fleet objects` have in common. */
#pragma once

#include "cli/options.h"

/* A table is laid out in memory, unlike JSON. */
#define OBJECTS_TABLE_ROWS 10000
#define TABLE_BUILD_ID_DIGITS 12

/* clang-format off */
#define OBJECTS_OPTIONS \
	{ "stale", 0, NULL, "Only code since replaced: who runs it now, or with --since who did" }, \
	LIMIT_OPTION(OBJECTS_TABLE_ROWS)
/* clang-format on */
