/* HotSpot's compressed integers, after Pack200's UNSIGNED5. Scopes and line tables consist of them.
 */
#pragma once

#include "base/cursor.h"

#define HOTSPOT_NUMBER_SIZE_MAX 5

/* A byte of 192 or more is followed by another. From release 20 on, no byte is 0. */
static inline uint32_t hotspot_take_number(struct cursor *cursor, uint64_t release)
{
	uint32_t lowest = release >= 20, sum = 0;

	for (unsigned i = 0; i < HOTSPOT_NUMBER_SIZE_MAX; i++) {
		uint32_t byte = cursor_byte(cursor);

		if (byte < lowest)
			cursor_fail(cursor);
		sum += (byte - lowest) << (6 * i);
		if (byte < 192)
			break;
	}
	return sum;
}

/* In two's complement. It is stored with its sign in the lowest bit. */
static inline uint32_t hotspot_take_signed(struct cursor *cursor, uint64_t release)
{
	uint32_t number = hotspot_take_number(cursor, release);

	return number >> 1 ^ -(number & 1);
}
