#include "runtimes/hotspot/names.h"

#include "base/escape.h"

#define SURROGATE_PAIR_SIZE 6

static bool is_surrogate_pair(const uint8_t *bytes)
{
	return bytes[0] == 0xed && (bytes[1] & 0xf0) == 0xa0 && bytes[3] == 0xed &&
	       (bytes[4] & 0xf0) == 0xb0;
}

static void put_surrogate_pair(struct buffer *buffer, const uint8_t *bytes)
{
	uint32_t point = 0x10000 + ((bytes[1] & 0xfU) << 16 | (bytes[2] & 0x3fU) << 10 |
				    (bytes[4] & 0xfU) << 6 | (bytes[5] & 0x3fU));

	buffer_put_byte(buffer, (uint8_t)(0xf0 | point >> 18));
	for (int shift = 12; shift >= 0; shift -= 6)
		buffer_put_byte(buffer, (uint8_t)(0x80 | (point >> shift & 0x3f)));
}

static void put_text(struct buffer *buffer, struct slice text)
{
	const uint8_t *bytes = (const uint8_t *)text.bytes;
	size_t done = 0;

	for (size_t at = 0; at + SURROGATE_PAIR_SIZE <= text.size; at++) {
		if (at < done || !is_surrogate_pair(bytes + at))
			continue;
		buffer_put_utf8(buffer, text.bytes + done, at - done);
		put_surrogate_pair(buffer, bytes + at);
		done = at + SURROGATE_PAIR_SIZE;
	}
	buffer_put_utf8(buffer, text.bytes + done, text.size - done);
}

/* A hidden class's name ends in "+0x" and an address. Up to release 20, a lambda has a number too.
 */
static struct slice without_suffix(struct slice name)
{
	static const char lambda[] = "$$Lambda";
	const char *address = memmem(name.bytes, name.size, "+0x", 3);

	if (!address)
		return name;
	name.size = (size_t)(address - name.bytes);

	const char *found = memmem(name.bytes, name.size, lambda, strlen(lambda));
	if (found)
		name.size = (size_t)(found - name.bytes) + strlen(lambda);
	return name;
}

void hotspot_put_method_name(struct buffer *buffer, struct slice class_name, struct slice method)
{
	size_t start = buffer->size;

	put_text(buffer, without_suffix(class_name));
	for (size_t i = start; i < buffer->size; i++)
		if (buffer->data[i] == '/')
			buffer->data[i] = '.';
	buffer_put_byte(buffer, '.');
	put_text(buffer, method);
}

void hotspot_put_source(struct buffer *buffer, struct slice class_name, struct slice file)
{
	const char *slash = memrchr(class_name.bytes, '/', class_name.size);

	if (file.size == 0)
		return;
	if (slash)
		put_text(buffer, (struct slice){ class_name.bytes,
						 (size_t)(slash + 1 - class_name.bytes) });
	put_text(buffer, file);
}
