/* An array of strings in a reply. */
#pragma once

#include "fleet/rowbinary.h"
#include "output/output.h"

struct string_array {
	char **items; /* NULL when out of memory. */
	size_t n;
};

/* Copies the array that @at is at. */
struct string_array string_array_read(struct cursor at);
void string_array_done(struct string_array *array);

/* In a table, the strings are joined by commas. */
void output_string_array(struct output *out, const char *key, const char *title, struct cursor at);
