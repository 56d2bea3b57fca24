#include "base/format.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

/* Writes the last @width digits of @value, and returns their end. */
static inline char *put_digits(char *at, uint64_t value, unsigned width)
{
#define TEN(first)                                                                            \
	first "0" first "1" first "2" first "3" first "4" first "5" first "6" first "7" first \
	      "8" first "9"
	static const char pairs[] = TEN("0") TEN("1") TEN("2") TEN("3") TEN("4") TEN("5") TEN("6")
		TEN("7") TEN("8") TEN("9");
#undef TEN
	unsigned left = width;

	for (; left >= 2; left -= 2, value /= 100)
		memcpy(at + left - 2, pairs + value % 100 * 2, 2);
	if (left)
		*at = (char)('0' + value % 10);
	return at + width;
}

void buffer_put_padded(struct buffer *buffer, uint64_t value, unsigned width, char pad)
{
	char *room = (char *)buffer_room(buffer, MAX(width, 20));
	unsigned digits = 1;

	if (!room)
		return;
	for (uint64_t limit = 10; digits < 20 && value >= limit; limit *= 10)
		digits++;
	for (unsigned i = digits; i < width; i++)
		*room++ = pad;
	put_digits(room, value, digits);
	buffer->size += MAX(width, digits);
}

void buffer_put_decimal(struct buffer *buffer, uint64_t value)
{
	buffer_put_padded(buffer, value, 0, ' ');
}

/* All eight digits at once: each nibble is spread into a byte, in the order of memory. */
static uint64_t hex_digits(uint32_t value)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	uint64_t nibbles = value;

	nibbles = (nibbles | nibbles << 16) & UINT64_C(0x0000ffff0000ffff);
	nibbles = (nibbles | nibbles << 8) & UINT64_C(0x00ff00ff00ff00ff);
	nibbles = (nibbles | nibbles << 4) & ones * 0x0f;
	uint64_t letters = (nibbles + ones * 6) >> 4 & ones;
	return htobe64(nibbles + ones * '0' + letters * ('a' - '0' - 10));
}

void buffer_put_hex(struct buffer *buffer, uint64_t value, unsigned min_digits)
{
	unsigned digits = CLAMP((unsigned)(67 - __builtin_clzll(value | 1)) / 4, min_digits, 16);
	uint8_t *room = buffer_room(buffer, 16);

	if (!room)
		return;
	value <<= 64 - 4 * digits;
	uint64_t high = hex_digits((uint32_t)(value >> 32)), low = hex_digits((uint32_t)value);
	memcpy(room, &high, sizeof(high));
	memcpy(room + sizeof(high), &low, sizeof(low));
	buffer->size += digits;
}

/* With one decimal where it says something. */
static inline struct formatted format_tenths(uint64_t tenths, const char *suffix)
{
	struct formatted result;

	if (tenths >= 1000)
		tenths = (tenths + 5) / 10 * 10;
	unsigned width = 1 + (tenths >= 100) + (tenths >= 1000) + (tenths >= 10000);
	char *at = put_digits(result.text, tenths / 10, width);
	if (tenths % 10) {
		*at++ = '.';
		at = put_digits(at, tenths, 1);
	}
	while ((*at++ = *suffix++))
		;
	return result;
}

struct formatted format_size(uint64_t bytes)
{
	static const char suffixes[][2] = { "B", "K", "M", "G", "T", "P", "E" };
	unsigned power = (unsigned)(63 - __builtin_clzll(bytes | 1)) / 10;
	uint64_t unit = UINT64_C(1) << (10 * power), rest = bytes & (unit - 1);

	return format_tenths((bytes >> (10 * power)) * 10 +
				     ((rest * 10 + unit / 2) >> (10 * power)),
			     suffixes[power]);
}

static struct formatted format_two_units(uint64_t ns, uint64_t large, const char *large_name,
					 uint64_t small, const char *small_name)
{
	struct formatted result;

	if (ns % large < small)
		snprintf(result.text, sizeof(result.text), "%" PRIu64 " %s", ns / large,
			 large_name);
	else
		snprintf(result.text, sizeof(result.text), "%" PRIu64 " %s %" PRIu64 " %s",
			 ns / large, large_name, ns % large / small, small_name);
	return result;
}

struct formatted format_growth(double bytes)
{
	struct formatted result;

	snprintf(result.text, sizeof(result.text), "%c%.32s", bytes <= -1 ? '-' : '+',
		 format_size((uint64_t)MIN(bytes < 0 ? -bytes : bytes, 1e19)).text);
	return result;
}

struct formatted format_span(uint64_t ns)
{
	if (ns >= DAY)
		return format_two_units(ns, DAY, "d", HOUR, "h");
	if (ns >= HOUR)
		return format_two_units(ns, HOUR, "h", MINUTE, "min");
	if (ns >= MINUTE)
		return format_two_units(ns, MINUTE, "min", SECOND, "s");
	if (ns >= SECOND)
		return format_tenths((ns * 10 + SECOND / 2) / SECOND, " s");
	if (ns >= MSEC)
		return format_tenths((ns * 10 + MSEC / 2) / MSEC, " ms");
	return ns >= USEC ? format_tenths((ns * 10 + USEC / 2) / USEC, " us")
			  : format_tenths(ns * 10, " ns");
}

static char *put_time(char *at, const struct tm *time, char separator, uint64_t ns, unsigned digits)
{
	const int fields[] = { time->tm_mon + 1, time->tm_mday, time->tm_hour, time->tm_min,
			       time->tm_sec };
	const char before[] = { '-', '-', separator, ':', ':' };

	at = put_digits(at, (uint64_t)time->tm_year + 1900, 4);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		*at++ = before[i];
		at = put_digits(at, (uint64_t)fields[i], 2);
	}
	if (digits == 0)
		return at;
	*at++ = '.';
	put_digits(at, ns, 9);
	return at + MIN(digits, 9);
}

struct formatted format_local_time(uint64_t wall, unsigned digits)
{
	time_t seconds = (time_t)(wall / SECOND);
	struct formatted result;
	struct tm time = { 0 };

	localtime_r(&seconds, &time);
	*put_time(result.text, &time, ' ', wall % SECOND, digits) = 0;
	return result;
}

struct formatted format_utc_time(uint64_t wall)
{
	/* Rows come in order of time, and the calendar costs more than all the rest. */
	static _Thread_local struct tm time = { .tm_year = 70, .tm_mday = 1 };
	static _Thread_local time_t seconds;
	struct formatted result;

	if (seconds != (time_t)(wall / SECOND)) {
		seconds = (time_t)(wall / SECOND);
		gmtime_r(&seconds, &time);
	}
	memcpy(put_time(result.text, &time, 'T', wall % SECOND, 9), "Z", 2);
	return result;
}
