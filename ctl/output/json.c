#include "output/json.h"

#include <assert.h>
#include <math.h>

#include "base/escape.h"
#include "base/format.h"

static inline void separate(struct buffer *json)
{
	uint8_t last = json->size ? json->data[json->size - 1] : '\n';

	if (last != ':' && last != '{' && last != '[' && last != '\n')
		buffer_put_byte(json, ',');
}

void json_open(struct buffer *json, char bracket)
{
	assert(bracket == '{' || bracket == '[');
	separate(json);
	buffer_put_byte(json, (uint8_t)bracket);
}

void json_close(struct buffer *json, char bracket)
{
	assert(bracket == '}' || bracket == ']');
	buffer_put_byte(json, (uint8_t)bracket);
}

void json_key(struct buffer *json, const char *key)
{
	separate(json);
	buffer_put_byte(json, '"');
	buffer_puts(json, key);
	buffer_append(json, "\":", 2);
}

void json_null(struct buffer *json)
{
	separate(json);
	buffer_puts(json, "null");
}

void json_bool(struct buffer *json, bool value)
{
	separate(json);
	buffer_puts(json, value ? "true" : "false");
}

void json_unsigned(struct buffer *json, uint64_t value)
{
	separate(json);
	buffer_put_decimal(json, value);
}

void json_signed(struct buffer *json, int64_t value)
{
	separate(json);
	if (value < 0)
		buffer_put_byte(json, '-');
	buffer_put_decimal(json, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_double(struct buffer *json, double value)
{
	assert(isfinite(value));
	separate(json);
	buffer_printf(json, "%.6g", value);
}

void json_string(struct buffer *json, const char *text, size_t size)
{
	separate(json);
	buffer_put_json(json, text, size);
}

void json_hex_bytes(struct buffer *json, const void *data, size_t size)
{
	separate(json);
	buffer_put_byte(json, '"');
	buffer_put_hex_bytes(json, data, size);
	buffer_put_byte(json, '"');
}

void json_address(struct buffer *json, uint64_t address)
{
	separate(json);
	buffer_append(json, "\"0x", 3);
	buffer_put_hex(json, address, 1);
	buffer_put_byte(json, '"');
}

/* Both take a "<", which JSON has only within strings, where an escape means the same. */
void json_embed_in_script(struct buffer *html, const struct buffer *json)
{
	html->failed |= json->failed;
	for (size_t i = 0; i < json->size; i++) {
		if (json->data[i] == '<')
			buffer_puts(html, "\\u003c");
		else
			buffer_put_byte(html, json->data[i]);
	}
}
