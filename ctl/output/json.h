/*
 * Writes compact JSON into a buffer: the rows of --json, and the data of a report.
 *
 * There is no state but the buffer. Its last byte tells whether a comma is due, so it must be
 * emptied only between top-level values, and each of those must be followed by a line break if
 * another is to come. The caller balances the brackets. Running out of memory sets its @failed.
 */
#pragma once

#include "base/buffer.h"

/* @bracket is one of "{[" for the first, and its partner for the second. */
void json_open(struct buffer *json, char bracket);
void json_close(struct buffer *json, char bracket);

/* @key is a literal of ours, and is not escaped. */
void json_key(struct buffer *json, const char *key);

void json_null(struct buffer *json);
void json_bool(struct buffer *json, bool value);
void json_unsigned(struct buffer *json, uint64_t value);
void json_signed(struct buffer *json, int64_t value);
/* To six digits. @value must be finite. */
void json_double(struct buffer *json, double value);

/* Takes any bytes. Those that are not UTF-8 become U+FFFD. */
void json_string(struct buffer *json, const char *text, size_t size);
/* A string of two digits for each byte. */
void json_hex_bytes(struct buffer *json, const void *data, size_t size);
/* A string, "0x7f3a", since many parsers round large numbers. */
void json_address(struct buffer *json, uint64_t address);

/* Appends @json to @html in a form that can neither end a script element nor open a comment. */
void json_embed_in_script(struct buffer *html, const struct buffer *json);
