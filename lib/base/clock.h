/* Times and spans are nanoseconds in a uint64_t. */
#pragma once

#include <stdint.h>
#include <time.h>

#define USEC UINT64_C(1000)
#define MSEC (1000 * USEC)
#define SECOND (1000 * MSEC)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static inline uint64_t timespec_to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / SECOND), .tv_nsec = (long)(ns % SECOND) };
}

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec time = { 0 };

	clock_gettime(clock, &time);
	return timespec_to_ns(time);
}

/* The clock that events are stamped with. */
static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}
