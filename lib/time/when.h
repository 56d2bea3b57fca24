/* TIME, as people type it or paste it from a log. mmapctl(1) lists the spellings. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct when {
	uint64_t ns;	   /* Never 0. Wall time, or for a stamp the time since a boot. */
	bool is_stamp;	   /* From the kernel's log: [8123.456789]. */
	bool is_monotonic; /* A stamp with more decimals than the kernel prints: CLOCK_MONOTONIC. */
};

/*
 * Relative spellings count from the wall time @now. -EINVAL, with the cause, if @text is no time or
 * could be either of two. Changes $TZ for a moment if @text names a zone, so not for threads.
 */
int when_parse(const char *text, uint64_t now, struct when *ret, struct mmapd_error *err);
