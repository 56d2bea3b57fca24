/*
 * The protocol of sd_notify(3). libsystemd's own call blocks while the socket is full, and the
 * recording must not depend on anybody's reading it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macro.h"

/* Sends lines to $NOTIFY_SOCKET, if there is one. Returns false if it is full just now. */
bool notify(const char *format, ...) _printf_(1, 2);

/* How often WATCHDOG=1 is expected, or 0. */
uint64_t notify_watchdog_period(void);
