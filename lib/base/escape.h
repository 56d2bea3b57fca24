/* An observed process's text is any bytes. These make it fit for where it goes. */
#pragma once

#include "base/buffer.h"

bool utf8_is_valid(const char *text, size_t size);

/* Valid UTF-8: each byte that is not becomes U+FFFD. */
void buffer_put_utf8(struct buffer *buffer, const char *text, size_t size);

/* As UTF-8. What is no character becomes U+FFFD. */
void buffer_put_character(struct buffer *buffer, uint32_t code);

/* A JSON string with its quotes: valid UTF-8, and without a raw control character. */
void buffer_put_json(struct buffer *buffer, const char *text, size_t size);

/* For a terminal: controls, line breaks, direction overrides and invalid UTF-8 become \xNN. */
void buffer_put_escaped(struct buffer *buffer, const char *text, size_t size);

/* Two lower-case digits for each byte. */
void buffer_put_hex_bytes(struct buffer *buffer, const void *data, size_t size);
