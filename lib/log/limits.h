/* When a log begins another segment, and how much of it is kept. 0 stands for no limit. */
#pragma once

#include <stdint.h>

struct log_limits {
	uint64_t rotate_size, rotate_interval;
	uint64_t max_size, max_age;
};
