/* Instants of a log, each of which has a boot, a monotonic time and a wall time. */
#pragma once

#include <string.h>

#include "log/position.h"

/* Two readings of the clocks that differ by less than this are not a step. */
#define CLOCK_STEP_MIN MSEC

static inline bool same_boot(const uint8_t *a, const uint8_t *b)
{
	return memcmp(a, b, BOOT_ID_SIZE) == 0;
}

/* What to add to a monotonic time, to get the wall time. It may wrap around. */
static inline uint64_t clock_offset(const struct log_time *time)
{
	return time->wall - time->monotonic;
}

/* The instant @monotonic, by the boot and the clock of @base. */
static inline struct log_time instant_by(const struct log_time *base, uint64_t monotonic)
{
	struct log_time time = *base;

	time.monotonic = monotonic;
	time.wall = monotonic + clock_offset(base);
	return time;
}

static inline bool is_clock_step(uint64_t offset, uint64_t other_offset)
{
	return MIN(offset - other_offset, other_offset - offset) >= CLOCK_STEP_MIN;
}
