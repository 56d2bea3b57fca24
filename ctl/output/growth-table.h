/* The rows of `growth`, which `why` shows too. */
#pragma once

#include "answers/growth.h"
#include "output/output.h"

/* The first @limit. With @names_processes, a table says whose each row is. */
void output_growth(struct output *out, const struct growth *growth, uint64_t limit,
		   bool names_processes, const struct coverage *coverage);

/* Says how to see inside the pools among those rows, and where --heap has missed something. */
void say_about_growth(const struct growth *growth, uint64_t limit);
