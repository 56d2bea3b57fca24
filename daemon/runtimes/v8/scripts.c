#include "runtimes/v8/scripts.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/cleanup.h"

#define STRIDE_MIN 1024
#define COUNTS_MAX 8192
#define UNITS_AT_ONCE (16 * 1024)

/* Positions beyond this have no line. */
#define SOURCE_LENGTH_MAX (COUNTS_MAX * (UNITS_AT_ONCE / 2))

static bool has_prefix(const struct buffer *text, const char *prefix)
{
	return text->size >= strlen(prefix) && memcmp(text->data, prefix, strlen(prefix)) == 0;
}

static void decode_file_url(struct buffer *name)
{
	size_t size = 0;

	for (size_t i = strlen("file://"); i < name->size; i++) {
		uint8_t byte = name->data[i];

		if (byte == '%' && i + 2 < name->size && isxdigit(name->data[i + 1]) &&
		    isxdigit(name->data[i + 2])) {
			char digits[] = { (char)name->data[i + 1], (char)name->data[i + 2], '\0' };

			byte = (uint8_t)strtoul(digits, NULL, 16);
			i += 2;
		}
		name->data[size++] = byte;
	}
	name->size = size;
}

static struct v8_script *keep_script(struct v8_heap *heap, uint64_t key, struct buffer *name,
				     uint32_t length)
{
	uint32_t counted = MIN(length, (uint32_t)SOURCE_LENGTH_MAX),
		 stride = MAX(counted / COUNTS_MAX, (uint32_t)STRIDE_MIN);
	size_t size = sizeof(struct v8_script) + (counted / stride + 1) * sizeof(uint32_t);

	if (has_prefix(name, "file:///"))
		decode_file_url(name);
	else if (has_prefix(name, "data:")) /* The rest of such a URL is the source itself. */
		name->size = strlen("data:");

	struct v8_script *script =
		name->failed ? NULL : v8_cache_add(heap, V8_SCRIPTS, key, size + name->size);
	if (!script)
		return NULL;
	*script = (struct v8_script){
		.name = { (char *)script + size, name->size },
		.length = length,
		.stride = stride,
		.n_counts = 1,
	};
	if (name->size > 0)
		memcpy((char *)script + size, name->data, name->size);
	return script;
}

struct v8_script *v8_script_find(struct v8_heap *heap, const struct v8_object *object)
{
	_cleanup_(buffer_done) struct buffer name = { 0 };
	uint64_t key = v8_mix(object->address, v8_field(object, V8_SCRIPT_ID));
	struct v8_script *script = v8_cache_get(heap, V8_SCRIPTS, key);
	struct v8_object string, source;

	if (script)
		return script;
	v8_object_read(heap, v8_field(object, heap->layout.script_name), &string);
	v8_object_read(heap, v8_field(object, heap->layout.script_source), &source);
	if (string.type == V8_NO_TYPE || source.type == V8_NO_TYPE ||
	    (v8_is_string(&string) && !v8_string_append(heap, &string, &name)))
		return NULL;
	return keep_script(heap, key, &name, v8_is_string(&source) ? v8_string_length(&source) : 0);
}

struct v8_script *v8_script_adopt(struct v8_heap *heap, uint32_t id, struct v8_text name)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	uint64_t key = id;

	for (size_t i = 0; i < name.size; i++)
		key = v8_mix(key, name.bytes[i]);
	v8_text_append(name, &text);
	return v8_cache_get(heap, V8_SCRIPTS, key) ?: keep_script(heap, key, &text, 0);
}

/* It looks at one unit more than @n, since a line that ends in CR LF ends at the LF. */
static uint32_t count_line_ends(const uint16_t *units, uint32_t n)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < n; i++)
		count += (units[i] == '\n') | ((units[i] | 1) == 0x2029) |
			 ((units[i] == '\r') & (units[i + 1] != '\n'));
	return count;
}

static bool read_units(struct v8_heap *heap, const struct v8_object *source, uint32_t start,
		       uint32_t n, uint16_t units[UNITS_AT_ONCE + 1])
{
	units[n] = 0;
	return v8_string_read(heap, source, start, MIN(n + 1, v8_string_length(source) - start),
			      units);
}

uint32_t v8_script_line(struct v8_heap *heap, struct v8_script *script,
			const struct v8_object *object, uint32_t position)
{
	uint32_t stride = script->stride, last = position / stride;
	uint16_t units[UNITS_AT_ONCE + 1];
	struct v8_object source;

	v8_object_read(heap, v8_field(object, heap->layout.script_source), &source);
	if (!v8_is_string(&source) || v8_string_length(&source) != script->length ||
	    position > MIN(script->length, (uint32_t)SOURCE_LENGTH_MAX))
		return 0;

	while (script->n_counts <= last) {
		uint32_t first = script->n_counts - 1,
			 n = MIN(last - first, UNITS_AT_ONCE / stride);

		if (!read_units(heap, &source, first * stride, n * stride, units))
			return 0;
		for (uint32_t i = 0; i < n; i++)
			script->counts[first + i + 1] =
				script->counts[first + i] +
				count_line_ends(units + (size_t)i * stride, stride);
		script->n_counts += n;
	}
	if (!read_units(heap, &source, last * stride, position % stride, units))
		return 0;

	int64_t line = (int64_t)v8_smi(v8_field(object, V8_SCRIPT_LINE_OFFSET)) +
		       script->counts[last] + count_line_ends(units, position % stride) + 1;
	return (uint32_t)MAX(line, 0);
}
