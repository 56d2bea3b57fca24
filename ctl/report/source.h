/* What each reading of a log for a report starts from. */
#pragma once

#include "report/entities.h"
#include "symbols/symbolizer.h"

struct gather_source {
	const char *dir;
	const struct entities *entities;
	struct symbolizer *symbolizer;
};
