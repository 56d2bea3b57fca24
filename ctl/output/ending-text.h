/* How a process ended, in words. Whatever an observed process chose is escaped. */
#pragma once

#include "answers/endings.h"

/* A few words for a table's cell, not yet escaped. */
void put_ending_summary(struct buffer *cell, const struct ending *ending);

/* "shop (4711) crashed at...", and a line for each further thing that is known. */
void put_ending_headline(struct buffer *text, const struct ending *ending);
void put_ending_memory(struct buffer *text, const struct ending *ending);
void put_ending_refusals(struct buffer *text, const struct ending *ending,
			 const struct profile *names);

/* A line for each function, leaf first. Recursion is folded. */
void put_stack_lines(struct buffer *text, const char *label, const char *const *functions,
		     size_t depth);
