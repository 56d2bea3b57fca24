/*
 * The daemon's messages: one line on stderr each, from any thread. The text is escaped, so it may
 * hold an observed process's. Under systemd the line carries its journal priority. errno is kept.
 */
#pragma once

#include "base/macro.h"

void say_error(const char *format, ...) _printf_(1, 2);
void say_warning(const char *format, ...) _printf_(1, 2);
void say_info(const char *format, ...) _printf_(1, 2);

/* Finds out whether stderr is the journal. Call it while there is one thread. */
void say_setup(void);

/* Drops what say_info() is given. */
void say_less(void);
