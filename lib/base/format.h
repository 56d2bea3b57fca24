/* Numbers and times as text. The buffer_put_*() ones are fast enough for millions of rows. */
#pragma once

#include "base/buffer.h"

void buffer_put_decimal(struct buffer *buffer, uint64_t value);

/* In decimal, with @pad in front up to @width characters. */
void buffer_put_padded(struct buffer *buffer, uint64_t value, unsigned width, char pad);

/* Lower case, without a prefix, padded with zeros to @min_digits (at most 16). */
void buffer_put_hex(struct buffer *buffer, uint64_t value, unsigned min_digits);

/* Returned by value, for use within one expression: printf("%s", format_size(n).text). */
struct formatted {
	char text[48];
};

struct formatted format_size(uint64_t bytes); /* 512B, 4K, 1.5G */
struct formatted format_growth(double bytes); /* +1.5M, -4K */
struct formatted format_span(uint64_t ns);    /* 3 ms, 1.5 s, 2 h 5 min */

/* In the local time zone, with 0 to 9 digits after the second: 2026-03-01 14:05:07.123 */
struct formatted format_local_time(uint64_t wall, unsigned digits);

/* RFC 3339: 2026-03-01T14:05:07.123456789Z */
struct formatted format_utc_time(uint64_t wall);
