/* The rows of `why` and their accounts, for a report. */
#pragma once

#include "answers/endings.h"
#include "report/source.h"

/* Adds the gravest of @endings, and of those alike the latest. Returns 0 or -ENOMEM. */
int deaths_describe(struct report *report, const struct gather_source *source,
		    struct endings *endings);
