/* How the wall clock stood against the monotonic one, over the course of one boot. */
#pragma once

#include "base/array.h"
#include "time/instant.h"

struct clock_setting {
	uint64_t since; /* Monotonic. */
	uint64_t offset;
};

/* It starts zeroed. */
struct clocks {
	ARRAY(struct clock_setting) settings; /* In order of time. */
};

void clocks_done(struct clocks *clocks);

/* Starts afresh with what the epochs up to @epoch say of its boot. Both return 0 or -ENOMEM. */
int clocks_reset(struct clocks *clocks, const struct log_epoch *epochs, size_t epoch);

/* Replaces what was known of the time from @since on. */
int clocks_set(struct clocks *clocks, uint64_t since, uint64_t offset);

/* Before the first setting, that one counts. */
uint64_t clocks_wall_time(const struct clocks *clocks, uint64_t monotonic);
