/* Places and times in a log. */
#pragma once

#include "base/clock.h"
#include "base/macro.h"
#include "event/event.h"

/* An instant of the log. */
struct log_time {
	uint8_t boot[BOOT_ID_SIZE];
	uint64_t monotonic, wall;
};

/* Stays valid for as long as its segment exists, so it can be stored. Ordered by its fields. */
struct log_position {
	uint64_t segment, offset;
};

static inline int position_compare(struct log_position a, struct log_position b)
{
	return COMPARE(a.segment, b.segment) ?: COMPARE(a.offset, b.offset);
}

struct log_epoch {
	struct log_position position;
	struct log_time since, until; /* It has one boot, and no step of the wall clock. */
};

/* A gap is late if it began more than this before its event. */
#define LATE_GAP_DELAY SECOND
