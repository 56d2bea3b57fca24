/* The PID and --at of a command that is about one process at one instant. */
#pragma once

#include "cli/command.h"
#include "replay/moment.h"

#define AT_OPTION                                                                     \
	{                                                                             \
		"at", 'a', "TIME", "At this time (the last moment that it was alive)" \
	}

/* Returns 0, or says what is wrong and returns the exit status. */
int open_moment(const struct invocation *invocation, struct moment *moment);
