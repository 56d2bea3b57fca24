/*
 * What mmapctl says on stderr. It is escaped, so it may hold an observed process's text.
 *
 * The library returns errors, and they are printed here, once. A function in ctl/ that returns an
 * exit status has already said why; one that returns a negative errno has not.
 */
#pragma once

#include "cli/command.h"
#include "profile/profile.h"

void say(const char *format, ...) _printf_(1, 2);

/* These say it, and return the exit status: for ERANGE, ESRCH and ENOMSG, STATUS_CANNOT_ANSWER. */
int fail(const struct mmapd_error *err);
int fail_no_memory(void);
int fail_to_write(int code); /* To stdout. @code is an errno, or 0 if that is unknown. */
int usage_error(const struct invocation *invocation, const char *format, ...) _printf_(2, 3);

/* Says so if there are more @rows than --limit let through. @what is "smaller rows" or the like. */
void say_if_limited(uint64_t rows, uint64_t limit, const char *what);

/* Says which gaps, damage, polling or --no-data touch an answer. Returns whether it is certain. */
bool say_coverage(const struct coverage *coverage, enum basis basis);

/* Says so if the RECORDED_* flag @what held in only a part of the window. */
void say_if_partly_recorded(const struct coverage *coverage, unsigned what);

/*
 * For replay_set_progress(), with a label as @context. It draws a bar if stderr is a terminal, once
 * the work has taken half a second. A message, output_finish() or progress_clear() removes it.
 */
void progress_show(void *label, double fraction);
void progress_clear(void);

/* Returns whether there were none. */
bool say_profile_doubts(const struct profile *profile);

/* Says which runtimes' frames the stacks lack, and why. Returns whether it has said anything. */
bool say_unread_runtimes(const struct profile *profile);
