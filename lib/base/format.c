#include "base/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

/* Writes the last @width digits of @value, and returns their end. */
static char *put_digits(char *at, uint64_t value, unsigned width)
{
	for (unsigned i = width; i > 0; i--, value /= 10)
		at[i - 1] = (char)('0' + value % 10);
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

void buffer_put_hex(struct buffer *buffer, uint64_t value, unsigned min_digits)
{
	unsigned digits = CLAMP((unsigned)(67 - __builtin_clzll(value | 1)) / 4, min_digits, 16);
	uint8_t *room = buffer_room(buffer, digits);

	if (!room)
		return;
	for (unsigned i = digits; i > 0; i--, value >>= 4)
		room[i - 1] = "0123456789abcdef"[value & 15];
	buffer->size += digits;
}

/* Rounded, with one decimal where it says something. @unit is at most 2^60. */
static struct formatted format_scaled(uint64_t value, uint64_t unit, const char *suffix)
{
	uint64_t tenths = value / unit * 10 + (value % unit * 10 + unit / 2) / unit;
	struct formatted result;

	if (tenths >= 1000)
		tenths = (tenths + 5) / 10 * 10;
	unsigned width = 1 + (tenths >= 100) + (tenths >= 1000) + (tenths >= 10000);
	char *at = put_digits(result.text, tenths / 10, width);
	if (tenths % 10) {
		*at++ = '.';
		at = put_digits(at, tenths, 1);
	}
	memcpy(at, suffix, strlen(suffix) + 1);
	return result;
}

struct formatted format_size(uint64_t bytes)
{
	static const char suffixes[][2] = { "B", "K", "M", "G", "T", "P", "E" };
	unsigned power = (unsigned)(63 - __builtin_clzll(bytes | 1)) / 10;

	return format_scaled(bytes, UINT64_C(1) << (10 * power), suffixes[power]);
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

struct formatted format_span(uint64_t ns)
{
	if (ns >= DAY)
		return format_two_units(ns, DAY, "d", HOUR, "h");
	if (ns >= HOUR)
		return format_two_units(ns, HOUR, "h", MINUTE, "min");
	if (ns >= MINUTE)
		return format_two_units(ns, MINUTE, "min", SECOND, "s");
	if (ns >= SECOND)
		return format_scaled(ns, SECOND, " s");
	if (ns >= MSEC)
		return format_scaled(ns, MSEC, " ms");
	return ns >= USEC ? format_scaled(ns, USEC, " us") : format_scaled(ns, 1, " ns");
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
	time_t seconds = (time_t)(wall / SECOND);
	struct formatted result;
	struct tm time = { 0 };

	gmtime_r(&seconds, &time);
	memcpy(put_time(result.text, &time, 'T', wall % SECOND, 9), "Z", 2);
	return result;
}
