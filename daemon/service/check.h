/*
 * --check: what this host allows, with a remedy for each limit. It opens the events that a
 * recording would open, by the same code, and writes no log.
 */
#pragma once

#include "recorder/recorder.h"

/* Prints a line for each topic. Returns whether the recording that is asked for works. */
bool check_host(const struct recorder_setup *setup);
