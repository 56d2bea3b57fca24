/* Tells HotSpot's library from other files, and which release it is. */
#pragma once

#include "runtimes/runtime.h"

bool hotspot_recognize(const struct image *image, struct runtime_build *ret);

/* Whether the structures and encodings of this feature release have been checked. */
static inline bool hotspot_is_known_release(uint64_t release)
{
	return release == 17 || release == 21 || release == 25;
}
