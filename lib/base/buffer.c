#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

void buffer_done(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
	if (buffer->failed || extra >= SIZE_MAX - buffer->size ||
	    array_grow(&buffer->data, &buffer->capacity, buffer->size + extra + 1, 1) < 0)
		buffer->failed = true;
	return !buffer->failed;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t wanted = 64; buffer_room(buffer, wanted);) {
		size_t room = buffer->capacity - buffer->size;
		va_list arguments;

		va_start(arguments, format);
		int length =
			vsnprintf((char *)buffer->data + buffer->size, room, format, arguments);
		va_end(arguments);
		if (length < 0) {
			buffer->failed = true;
			return;
		}
		wanted = (size_t)length;
		if (wanted < room) {
			buffer->size += wanted;
			return;
		}
	}
}

void buffer_put_le(struct buffer *buffer, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		buffer_put_byte(buffer, (uint8_t)(value >> (8 * i)));
}

const char *buffer_string(struct buffer *buffer)
{
	uint8_t *end = buffer_room(buffer, 1);

	if (!end)
		return NULL;
	*end = 0;
	return (const char *)buffer->data;
}
