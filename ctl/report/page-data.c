#include "report/page-data.h"

#include <string.h>

#include "base/escape.h"

#define TEXT_SIZE_LARGEST 4096U
#define TEXT_SIZE_SMALLEST 24U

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

	if (profile_add_function(&data->functions, function->name, function->object, &index) < 0)
		data->json.failed = true;
	json_unsigned(&data->json, index);
}
