/* ClickHouse's RowBinary: little-endian numbers; strings and arrays after a LEB128 length. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "replay/cgroup.h"

static inline struct slice slice_of_text(const struct text *text)
{
	return text ? (struct slice){ .bytes = text->bytes, .size = text->size }
		    : (struct slice){ 0 };
}

/* The caller frees it. NULL when out of memory. */
static inline char *slice_copy(struct slice text)
{
	return strndup(text.bytes, text.size);
}

static inline void row_put_u32(struct buffer *row, uint64_t value)
{
	buffer_put_le(row, value, 4);
}

static inline void row_put_u64(struct buffer *row, uint64_t value)
{
	buffer_put_le(row, value, 8);
}

static inline void row_put_slice(struct buffer *row, struct slice text)
{
	buffer_put_varint(row, text.size);
	if (text.size)
		buffer_append(row, text.bytes, text.size);
}

static inline void row_put_string(struct buffer *row, const char *string)
{
	row_put_slice(row, slice_of(string ?: ""));
}

/* Lends a string, which has no NUL at its end. */
static inline struct slice row_slice(struct cursor *row)
{
	uint64_t size = cursor_varint(row);
	const uint8_t *bytes = cursor_take(row, size);

	return (struct slice){ .bytes = bytes ? (const char *)bytes : "",
			       .size = bytes ? size : 0 };
}

/* The length of an array. It fails for one that cannot fit in what is left. */
static inline size_t row_length(struct cursor *row)
{
	uint64_t length = cursor_varint(row);

	if (length <= cursor_left(row))
		return length;
	cursor_fail(row);
	return 0;
}

/* Steps over an array of strings, and returns a cursor at it. */
static inline struct cursor row_strings(struct cursor *row)
{
	struct cursor array = *row;

	for (size_t n = row_length(row); n > 0; n--)
		row_slice(row);
	return array;
}
