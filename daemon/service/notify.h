/*
 * Messages to the service manager. sd_notify(3) blocks while the manager's socket is full, and the
 * recording must not depend on anybody's reading it, so a thread of its own makes the calls.
 *
 * Messages go out in the order in which they were given. A new one cancels a waiting one that it
 * makes obsolete, so only a handful can ever wait.
 */
#pragma once

#include <stdint.h>

#include "base/macro.h"

struct notifier;

/* Sets *@ret to NULL if there is no $NOTIFY_SOCKET. The other functions then do nothing. */
int notifier_new(struct notifier **ret);

/* Gives the waiting messages a moment to go out. */
void notifier_free(struct notifier *notifier);

void notify_ready(struct notifier *notifier);
void notify_reloading(struct notifier *notifier); /* notify_ready() must follow. */
void notify_stopping(struct notifier *notifier);
void notify_watchdog(struct notifier *notifier);
void notify_status(struct notifier *notifier, const char *format, ...) _printf_(2, 3);

/* How often notify_watchdog() is expected, or 0. */
uint64_t notify_watchdog_period(void);
