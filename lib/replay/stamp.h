/*
 * Finds a time since boot in the log. It is on CLOCK_MONOTONIC, or on the clock of the kernel's
 * log, which drifts away from that. Clock events say by how much, except in format 1.
 */
#pragma once

#include "base/clock.h"
#include "log/reader.h"

/* A stamp this near to the end of a life or a log may mean that end. */
#define STAMP_DRIFT_MAX SECOND

/* Returns how many boots of the log have it, with the latest in *@ret; -ERANGE for none. */
int stamp_locate(const char *dir, uint64_t stamp, bool is_of_kernel_log, struct log_time *ret,
		 struct mmapd_error *err);
