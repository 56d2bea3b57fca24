#include "base/escape.h"

#include <string.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

struct character {
	uint32_t code;
	size_t size;
	bool valid; /* If not, @size is 1. */
};

static struct character decode(const char *text, size_t left)
{
	static const uint32_t shortest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	const struct character invalid = { .code = bytes[0], .size = 1 };

	if (bytes[0] < 0x80)
		return (struct character){ bytes[0], 1, true };
	size_t size = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || size > left)
		return invalid;

	uint32_t code = bytes[0] & (0x7fU >> size);
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return invalid;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < shortest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return invalid;
	return (struct character){ code, size, true };
}

/* Whether a terminal would act on it, or show the text around it in another order. */
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

/* Whether one of eight bytes is not printable ASCII, or is a quote or a backslash. */
static inline bool has_special(uint64_t bytes)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	uint64_t quotes = bytes ^ ones * '"', backslashes = bytes ^ ones * '\\';

	return (bytes | (bytes + ones) | (bytes - ones * ' ') | (quotes - ones) |
		(backslashes - ones)) &
	       ones * 0x80;
}

/* Copies the leading bytes that no form has to change, which is nearly always all of them. */
static size_t put_plain(struct buffer *buffer, const char *text, size_t size)
{
	uint8_t *room = buffer_room(buffer, size);
	uint64_t bytes;
	size_t n = 0;

	if (!room)
		return size;
	for (; n + sizeof(bytes) <= size; n += sizeof(bytes)) {
		memcpy(&bytes, text + n, sizeof(bytes));
		if (has_special(bytes))
			break;
		memcpy(room + n, &bytes, sizeof(bytes));
	}
	for (;
	     n < size && (uint8_t)(text[n] - ' ') < 0x7f - ' ' && text[n] != '"' && text[n] != '\\';
	     n++)
		room[n] = (uint8_t)text[n];
	buffer->size += n;
	return n;
}

bool utf8_is_valid(const char *text, size_t size)
{
	for (size_t at = 0; at < size;) {
		struct character character = decode(text + at, size - at);

		if (!character.valid)
			return false;
		at += character.size;
	}
	return true;
}

void buffer_put_utf8(struct buffer *buffer, const char *text, size_t size)
{
	for (size_t at = put_plain(buffer, text, size); at < size;) {
		struct character character = decode(text + at, size - at);

		if (character.valid)
			buffer_append(buffer, text + at, character.size);
		else
			buffer_puts(buffer, REPLACEMENT_CHARACTER);
		at += character.size;
	}
}

void buffer_put_json(struct buffer *buffer, const char *text, size_t size)
{
	buffer_put_byte(buffer, '"');
	for (size_t at = put_plain(buffer, text, size); at < size;) {
		struct character character = decode(text + at, size - at);

		if (!character.valid)
			buffer_puts(buffer, REPLACEMENT_CHARACTER);
		else if (is_control(character.code))
			buffer_printf(buffer, "\\u%04x", character.code);
		else if (character.code == '"' || character.code == '\\')
			buffer_printf(buffer, "\\%c", text[at]);
		else
			buffer_append(buffer, text + at, character.size);
		at += character.size;
	}
	buffer_put_byte(buffer, '"');
}

void buffer_put_escaped(struct buffer *buffer, const char *text, size_t size)
{
	for (size_t at = put_plain(buffer, text, size); at < size;) {
		struct character character = decode(text + at, size - at);

		if (character.valid && !is_control(character.code))
			buffer_append(buffer, text + at, character.size);
		else
			for (size_t i = 0; i < character.size; i++)
				buffer_printf(buffer, "\\x%02x", (uint8_t)text[at + i]);
		at += character.size;
	}
}

void buffer_put_hex_bytes(struct buffer *buffer, const void *data, size_t size)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < size; i++) {
		buffer_put_byte(buffer, "0123456789abcdef"[bytes[i] >> 4]);
		buffer_put_byte(buffer, "0123456789abcdef"[bytes[i] & 15]);
	}
}

void buffer_put_character(struct buffer *buffer, uint32_t code)
{
	if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		code = 0xfffd;

	unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000U);
	buffer_put_byte(buffer, (uint8_t)((more ? 0xff80U >> more : 0) | code >> 6 * more));
	while (more-- > 0)
		buffer_put_byte(buffer, 0x80 | (code >> 6 * more & 0x3f));
}
