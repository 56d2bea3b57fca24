/* From the command line to an invocation. */
#pragma once

#include "cli/command.h"

/*
 * Returns 0, or says what is wrong and returns the exit status. After --help or --version, which
 * it prints, there is no command to run.
 */
int invocation_parse(struct invocation *invocation, int argc, char **argv);
void invocation_done(struct invocation *invocation);
