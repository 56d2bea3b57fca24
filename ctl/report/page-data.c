#include "report/page-data.h"

#include <string.h>

#include "base/escape.h"

#define TEXT_SIZE_LARGEST 4096U
#define TEXT_SIZE_SMALLEST 48U /* A process id stays whole. */

void page_data_done(struct page_data *data)
{
	buffer_done(&data->json);
	buffer_done(&data->scratch);
	profile_done(&data->functions);
}

void page_data_text(struct page_data *data, const char *text)
{
	struct buffer *shown = &data->scratch;

	if (!text) {
		json_null(&data->json);
		return;
	}
	size_t size = strnlen(text, MAX(TEXT_SIZE_LARGEST >> data->reduction, TEXT_SIZE_SMALLEST));
	shown->size = 0;
	buffer_put_escaped(shown, text, size);
	if (text[size])
		buffer_puts(shown, "…");
	data->json.failed |= shown->failed;
	json_string(&data->json, (const char *)shown->data, shown->size);
}

void page_data_text_field(struct page_data *data, const char *key, const char *text)
{
	json_key(&data->json, key);
	page_data_text(data, text);
}

void page_data_number_field(struct page_data *data, const char *key, uint64_t number)
{
	json_key(&data->json, key);
	json_signed(&data->json, (int64_t)number);
}

void page_data_function(struct page_data *data, const struct profile_function *function)
{
	uint32_t index = 0;

	if (profile_add_like(&data->functions, function, &index) < 0)
		data->json.failed = true;
	json_unsigned(&data->json, index);
}

void page_data_time(struct page_data *data, uint64_t time)
{
	if (time)
		json_signed(&data->json,
			    (int64_t)(time / USEC) - (int64_t)(data->report->since / USEC));
	else
		json_null(&data->json);
}

void page_data_time_field(struct page_data *data, const char *key, uint64_t time)
{
	json_key(&data->json, key);
	page_data_time(data, time);
}

void page_data_open_list(struct page_data *data, const char *key)
{
	json_key(&data->json, key);
	json_open(&data->json, '[');
}

void page_data_end_functions(struct page_data *data)
{
	/* A profile holds each name once, and numbers it. */
	_cleanup_(profile_done) struct profile texts = { 0 };

	page_data_open_list(data, "functions");
	for (size_t i = 0; i < data->functions.functions.n; i++) {
		const struct profile_function *function = data->functions.functions.items[i];
		const char *parts[] = { function->name, function->object,
					profile_runtime_of(function->object) ?: "",
					function->file };

		for (size_t j = 0; j < ARRAY_SIZE(parts); j++) {
			uint32_t index = 0;

			data->json.failed |= profile_add_function(&texts, parts[j], "", &index) < 0;
			json_unsigned(&data->json, index);
		}
		json_unsigned(&data->json, function->line);
		json_unsigned(&data->json, function->inlined);
	}
	json_close(&data->json, ']');

	page_data_open_list(data, "texts");
	for (size_t i = 0; i < texts.functions.n; i++)
		page_data_text(data, texts.functions.items[i]->name);
	json_close(&data->json, ']');
}
