/* COMMAND: forked while everything is still as the caller left it, and held until it is watched. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
	EXIT_WRONG_CALL = 2,
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* It starts zeroed, which stands for none. */
struct child_command {
	pid_t pid;
	int gate;
	bool held, ended;
	/* Once it has ended. */
	int status; /* As the shell would give it. */
	int wait_status;
	uint64_t peak_bytes;
};

/* @mask is the signal mask that the program is to start with. */
int command_hold(struct child_command *command, char **argv, const sigset_t *mask,
		 struct mmapd_error *err);
void command_release(struct child_command *command);

/* Ends a command that is still held, without running it. */
void command_cancel(struct child_command *command);

/* Sets @ended and @status if it has ended. Never waits. */
void command_reap(struct child_command *command);

static inline bool command_is_running(const struct child_command *command)
{
	return command->pid && !command->held && !command->ended;
}
