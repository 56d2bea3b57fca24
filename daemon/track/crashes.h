/*
 * A signal that a process brings on itself, and has no handler for. The kernel sends the pages of
 * the thread's stack and then its registers. This unwinds them, and says what kind of crash it is.
 *
 * If the signal was raised in the handler of another, that first one is the crash. The kernel saves
 * a thread's registers on the stack while a handler runs, so finding them there tells that it does.
 */
#pragma once

#include "track/processes.h"

int crash_take_stack_page(struct tracked_process *process, uint32_t tid,
			  const struct raw_stack_page *page);

/* May return -EAGAIN. */
int crash_take(struct tracked_process *process, const struct record *record);
