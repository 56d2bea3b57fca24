#include "fleet/string-array.h"

struct string_array string_array_read(struct cursor at)
{
	size_t n = row_length(&at);
	struct string_array array = { calloc(n + 1, sizeof(char *)) };

	while (array.items && array.n < n)
		if (!(array.items[array.n++] = slice_copy(row_slice(&at))))
			string_array_done(&array);
	return array;
}

void string_array_done(struct string_array *array)
{
	for (size_t i = 0; i < array->n; i++)
		free(array->items[i]);
	free(array->items);
	*array = (struct string_array){ 0 };
}

void output_string_array(struct output *out, const char *key, const char *title, struct cursor at)
{
	_cleanup_(string_array_done) struct string_array array = string_array_read(at);

	if (array.items)
		output_strings(out, key, title, (const char *const *)array.items, array.n, ",");
	else
		out->error = -ENOMEM;
}
