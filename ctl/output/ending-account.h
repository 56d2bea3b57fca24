/* All that is known of one process's end, as `why` and the report tell it. */
#pragma once

#include "answers/endings.h"
#include "answers/resolve.h"

/* What `resolve` knows of a crash's address. It starts zeroed, and stays so if that is nothing. */
struct crash_address {
	struct moment moment;
	struct resolver resolver;
	struct resolver_row row;
	struct symbol symbol;
};

void crash_address_done(struct crash_address *address);

/* Reads the process's life again. The account stands without that, so only -ENOMEM is an error. */
int crash_address_resolve(struct crash_address *address, const char *dir,
			  struct symbolizer *symbolizer, const struct ending *ending);

/* As profile_stack_names(). A call into a library that has gone is named for what was there. */
size_t name_crash_stack(const struct profile *names, const struct ending *ending,
			const struct crash_address *address, const char **functions);

/*
 * Makes each name whose object is chosen "NAME at FILE:LINE", if it has a line. @text holds them.
 * A NULL @is_chosen takes all. A runtime's frame has its file even without a line.
 */
void add_stack_lines(const struct profile *names, const struct profile_stack *stack, size_t depth,
		     bool (*is_chosen)(const char *object), struct buffer *text,
		     const char **functions);

/* Lines, in which whatever an observed process chose is escaped. */
void put_ending_account(struct buffer *text, const struct ending *ending,
			const struct profile *names, const struct crash_address *address);
