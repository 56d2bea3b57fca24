/* The values of a command's own options, parsed when the command asks for them. */
#pragma once

#include "cli/command.h"

/* The last value of an option; "" for one that takes none; NULL if it was not given. */
const char *option_value(const struct invocation *invocation, const char *name);

/* Each value of an option in turn, from *@position on, which starts at 0; then NULL. */
const char *option_next(const struct invocation *invocation, const char *name, size_t *position);

/*
 * These return 0, leaving *@ret alone if the option was not given; or they say what is wrong and
 * return the exit status.
 */
int option_span(const struct invocation *invocation, const char *name, uint64_t *ret);
int option_count(const struct invocation *invocation, const char *name, uint64_t *ret);
/* A wall time; a kernel log stamp also sets the boot and the monotonic time. */
int option_instant(const struct invocation *invocation, const char *name, struct log_time *ret);
/* SINCE..UNTIL, of which either may be empty and is then 0. */
int option_window(const struct invocation *invocation, const char *name, uint64_t *ret_since,
		  uint64_t *ret_until);
/* The value's index in @choices, which ends in NULL. Letter case does not matter. */
int option_choice(const struct invocation *invocation, const char *name, const char *const *choices,
		  unsigned *ret);
/* Likewise, for a @word that is one part of the value. */
int option_choice_of_word(const struct invocation *invocation, const char *name, struct slice word,
			  const char *const *choices, unsigned *ret);

/* clang-format off */
#define NO_INLINES_OPTION { "no-inlines", 0, NULL, "Count inlined calls as part of their callers" }
#define QUOTE(text) #text
#define LIMIT_OPTION(table_rows) \
	{ "limit", 'n', "ROWS", "At most this many; 0 for all (" QUOTE(table_rows) "; all in JSON)" }
/* clang-format on */

/* Reads that. It always sets *@ret, and to UINT64_MAX for all rows. */
int option_limit(const struct invocation *invocation, uint64_t table_rows, uint64_t *ret);
