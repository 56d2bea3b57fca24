#pragma once

#include <stdint.h>
#include <sys/param.h> /* Now, so that it cannot bring back its MIN() and MAX() later. */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/*
 * Each argument is evaluated once. With libc's macros, a size that is read from a file can pass
 * its bound on the first reading and exceed it on the second.
 */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

/* @id keeps the variables of nested uses apart. */
#define PICK(a, beats, b, id) PICK_WITH_ID(a, beats, b, id)
#define PICK_WITH_ID(a, beats, b, id)                                      \
	({                                                                 \
		__typeof__((a) + (b)) first_##id = (a), second_##id = (b); \
		first_##id beats second_##id ? first_##id : second_##id;   \
	})

/* -1, 0 or 1, as a is below, equal to or above b. Further keys follow with ?:. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define _printf_(format_index, first_argument) \
	__attribute__((format(printf, format_index, first_argument)))
#define _unused_ __attribute__((unused))

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* @alignment is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

static inline uint64_t saturating_sub(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}
