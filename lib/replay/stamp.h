/* A stamp from the kernel's log, taken as CLOCK_MONOTONIC, which runs very nearly the same. */
#pragma once

#include "base/clock.h"
#include "log/reader.h"

/* The two clocks drift apart. A stamp this near to the end of a life or a log may mean that end. */
#define STAMP_DRIFT_MAX SECOND

/* Returns how many boots of the log have it, with the latest in *@ret; -ERANGE for none. */
int stamp_locate(const char *dir, uint64_t stamp, struct log_time *ret, struct mmapd_error *err);
