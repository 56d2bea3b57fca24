#include "report/encoder.h"

#include <string.h>

#include "base/escape.h"
#include "base/format.h"

#define TEXT_SIZE_LARGEST 4096U
#define TEXT_SIZE_SMALLEST 24U

void page_encoder_done(struct encoder *encoder)
{
	buffer_done(&encoder->out);
	buffer_done(&encoder->scratch);
	profile_done(&encoder->functions);
}

static void separate(struct buffer *out)
{
	if (out->size > 0 && !strchr("[{:", out->data[out->size - 1]))
		buffer_put_byte(out, ',');
}

void encode_open(struct encoder *encoder, char bracket)
{
	separate(&encoder->out);
	buffer_put_byte(&encoder->out, (uint8_t)bracket);
}

void encode_close(struct encoder *encoder, char bracket)
{
	buffer_put_byte(&encoder->out, (uint8_t)bracket);
}

void encode_key(struct encoder *encoder, const char *key)
{
	separate(&encoder->out);
	buffer_printf(&encoder->out, "\"%s\":", key);
}

void encode_number(struct encoder *encoder, int64_t number)
{
	separate(&encoder->out);
	if (number < 0)
		buffer_put_byte(&encoder->out, '-');
	buffer_put_decimal(&encoder->out, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void encode_text(struct encoder *encoder, const char *text)
{
	struct buffer *out = &encoder->out, *shown = &encoder->scratch;

	separate(out);
	if (!text) {
		buffer_puts(out, "null");
		return;
	}
	size_t size = strnlen(text, MAX(TEXT_SIZE_LARGEST >> encoder->thrift, TEXT_SIZE_SMALLEST));
	shown->size = 0;
	buffer_put_escaped(shown, text, size);
	if (text[size])
		buffer_puts(shown, "…");
	out->failed |= shown->failed;

	/* Without a "<", nothing can end the element or open a comment in it. */
	buffer_put_byte(out, '"');
	for (size_t i = 0; i < shown->size; i++) {
		uint8_t byte = shown->data[i];

		if (byte == '<' || byte < ' ') {
			buffer_printf(out, "\\u%04x", byte);
			continue;
		}
		if (byte == '"' || byte == '\\')
			buffer_put_byte(out, '\\');
		buffer_put_byte(out, byte);
	}
	buffer_put_byte(out, '"');
}

uint32_t encoder_function(struct encoder *encoder, const char *name, const char *object)
{
	uint32_t index = 0;

	if (profile_add_function(&encoder->functions, name, object, &index) < 0)
		encoder->out.failed = true;
	return index;
}
