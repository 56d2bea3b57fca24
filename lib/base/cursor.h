/*
 * The one checked way to read bytes that may lie. Reading past the end sets @failed and yields
 * zeros from then on, so a parser checks once, before it trusts what it has read.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	const uint8_t *bytes = data;

	return (struct cursor){ .at = bytes, .end = size ? bytes + size : bytes };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->failed = true;
}

/* Lends the next @size bytes, or fails and returns NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *taken = cursor->at;

	if (size > cursor_left(cursor)) {
		cursor_fail(cursor);
		return NULL;
	}
	if (size)
		cursor->at += size;
	return taken;
}

/* Copies the next @size bytes, or fails and leaves @to alone. */
static inline void cursor_copy(struct cursor *cursor, void *to, size_t size)
{
	const uint8_t *bytes = cursor_take(cursor, size);

	if (size > 0 && !cursor->failed)
		memcpy(to, bytes, size);
}

/* An integer of @size bytes, 1 to 8, least significant first. */
static inline uint64_t cursor_le(struct cursor *cursor, size_t size)
{
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "needs a little-endian machine");
	uint64_t value = 0;

	if (size > cursor_left(cursor)) {
		cursor_fail(cursor);
		return 0;
	}
	memcpy(&value, cursor->at, size);
	cursor->at += size;
	return value;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
	return (uint8_t)cursor_le(cursor, 1);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return (uint32_t)cursor_le(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_le(cursor, 8);
}

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor_fail(cursor);
	return 0;
}

/* As cursor_le(), in two's complement. */
static inline int64_t cursor_signed_le(struct cursor *cursor, size_t size)
{
	uint64_t sign = UINT64_C(1) << (8 * size - 1);

	return (int64_t)((cursor_le(cursor, size) ^ sign) - sign);
}

/* Signed LEB128. */
static inline int64_t cursor_signed_varint(struct cursor *cursor)
{
	size_t left = cursor_left(cursor);
	uint64_t value = cursor_varint(cursor);
	size_t bits = 7 * (left - cursor_left(cursor));

	if (bits > 0 && bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}
