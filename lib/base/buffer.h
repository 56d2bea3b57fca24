/*
 * Bytes being put together. A buffer starts zeroed. Running out of memory sets @failed and turns
 * later calls into no-ops, so a writer checks once, at its end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/macro.h"

struct buffer {
	uint8_t *data;
	size_t size, capacity;
	bool failed;
};

void buffer_done(struct buffer *buffer);
bool buffer_grow(struct buffer *buffer, size_t extra);

/* Returns room for @extra bytes at the end, which the caller adds to @size once filled; or NULL. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t extra)
{
	if ((buffer->failed || extra >= buffer->capacity - buffer->size) &&
	    !buffer_grow(buffer, extra))
		return NULL;
	return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	uint8_t *room = buffer_room(buffer, size);

	if (!room || size == 0)
		return;
	memcpy(room, data, size);
	buffer->size += size;
}

static inline void buffer_puts(struct buffer *buffer, const char *string)
{
	buffer_append(buffer, string, strlen(string));
}

void buffer_printf(struct buffer *buffer, const char *format, ...) _printf_(2, 3);

/* The low @size bytes of @value, least significant first. */
void buffer_put_le(struct buffer *buffer, uint64_t value, size_t size);

/* The contents as a C string, valid until the next change; NULL if the buffer has failed. */
const char *buffer_string(struct buffer *buffer);

static inline void buffer_put_byte(struct buffer *buffer, uint8_t byte)
{
	if (buffer_room(buffer, 1))
		buffer->data[buffer->size++] = byte;
}

/* Unsigned LEB128. */
static inline void buffer_put_varint(struct buffer *buffer, uint64_t value)
{
	if (!buffer_room(buffer, 10))
		return;
	for (; value >= 0x80; value >>= 7)
		buffer->data[buffer->size++] = (uint8_t)(value | 0x80);
	buffer->data[buffer->size++] = (uint8_t)value;
}
