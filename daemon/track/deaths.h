/*
 * How a process ends. Whether a signal from elsewhere was the fatal one shows only in the exit
 * status, so the last such signal waits for that, and the others are never logged. The status
 * itself waits for the exit event of the last thread.
 */
#pragma once

#include "track/processes.h"

int death_take_signal(struct tracked_process *process, const struct raw_signal *signal);
int death_take_status(struct tracked_process *process, const struct raw_status *status);

/*
 * Some stable kernels, such as 6.1.195, report the exit of the last thread, @tid, before the
 * status. Returns true if the exit must be taken again when that has come.
 */
bool death_awaits_status(struct tracked_process *process, uint32_t tid);

/* What wait4() has told of COMMAND. */
struct command_end {
	int status;
	uint64_t peak_bytes; /* It takes in its children, and mmapd itself before the exec. */
};

int death_take_command_end(struct tracked_process *process, const struct command_end *end);

/* The signal event for one with this @number that another process has lately sent; else false. */
bool death_describe_sender(const struct tracked_process *process, unsigned number,
			   struct event_signal *ret);
