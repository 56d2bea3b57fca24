/* Protocol buffers, packed by protobuf-c into our own buffers. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"

static inline void buffer_put_message(struct buffer *buffer, const ProtobufCMessage *message)
{
	uint8_t *room = buffer_room(buffer, protobuf_c_message_get_packed_size(message));

	if (room)
		buffer->size += protobuf_c_message_pack(message, room);
}

/* Borrows them. */
static inline ProtobufCBinaryData protobuf_bytes(const struct buffer *buffer)
{
	return (ProtobufCBinaryData){ .len = buffer->size, .data = buffer->data };
}
