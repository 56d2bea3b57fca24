/* A stamp from the kernel's log, taken as CLOCK_MONOTONIC, which runs very nearly the same. */
#pragma once

#include "log/reader.h"

/* Returns how many boots of the log have it, with the latest in *@ret; -ERANGE for none. */
int stamp_locate(const char *dir, uint64_t stamp, struct log_time *ret, struct mmapd_error *err);
