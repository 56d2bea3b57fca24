#include "runtimes/v8/heap.h"

#include <stdlib.h>

#include "runtimes/walk.h"

/* Enough to count the lines of a large bundle. Each read counts as a page at least. */
#define WALK_BUDGET (128 * MIB)
#define SMALLEST_PAGE (4 * KIB)

#define CACHED_SIZE_BETWEEN_WALKS (1792 * KIB)
#define CACHED_SIZE_MAX (2304 * KIB)

/* What the allocator and the hash map add to an entry. */
#define ENTRY_OVERHEAD 56

#define ARRAY_SIZE_MAX (256 * KIB)

/* The maps of lower types are V8's own, and never move. */
#define FIRST_MOVING_MAP_TYPE 1024

#define WEAK_BIT 2

#define STRING_FIELD(name) offsetof(struct v8_string_words, name)
#define STRING_DEPTH_MAX 32

static void empty_caches(struct v8_heap *heap)
{
	for (size_t i = 0; i < V8_CACHE_COUNT; i++) {
		idmap_free_values(&heap->caches[i]);
		heap->caches[i] = (struct idmap){ 0 };
	}
	heap->cached_size = 0;
}

void v8_heap_done(struct v8_heap *heap)
{
	empty_caches(heap);
}

void v8_heap_start_walk(struct v8_heap *heap, uint64_t time)
{
	heap->time = time;
	heap->budget = WALK_BUDGET;
	if (heap->cached_size > CACHED_SIZE_BETWEEN_WALKS && !heap->memory->is_gone)
		empty_caches(heap);
}

void *v8_cache_add(struct v8_heap *heap, enum v8_cache cache, uint64_t key, size_t size)
{
	if (heap->cached_size + size > CACHED_SIZE_MAX)
		return NULL;

	void *earlier = v8_cache_get(heap, cache, key), *entry = calloc(1, size);
	if (!entry || idmap_put(&heap->caches[cache], v8_cache_key(heap, cache, key), entry) < 0) {
		free(entry);
		return NULL;
	}
	free(earlier);
	heap->cached_size += size + ENTRY_OVERHEAD;
	return entry;
}

bool v8_read(struct v8_heap *heap, uint64_t address, void *to, size_t size)
{
	heap->budget = saturating_sub(heap->budget, MAX(size, SMALLEST_PAGE));
	if (heap->budget > 0)
		return remote_read(heap->memory, address, to, size);
	memset(to, 0, size);
	return false;
}

uint64_t v8_read_word(struct v8_heap *heap, uint64_t address)
{
	uint64_t word;

	v8_read(heap, address, &word, sizeof(word));
	return word;
}

static uint32_t type_of_map(struct v8_heap *heap, uint64_t map)
{
	size_t i = map % V8_KNOWN_MAPS;
	uint16_t type;

	if (!v8_is_object(map))
		return V8_NO_TYPE;
	if (heap->maps[i].map == map)
		return heap->maps[i].type;
	if (!v8_read(heap, map - 1 + heap->layout.map_type, &type, sizeof(type)))
		return V8_NO_TYPE;
	if (type < FIRST_MOVING_MAP_TYPE) {
		heap->maps[i].map = map;
		heap->maps[i].type = type;
	}
	return type;
}

uint32_t v8_object_read(struct v8_heap *heap, uint64_t pointer, struct v8_object *ret)
{
	struct v8_object object = { .address = pointer - 1 };
	size_t in_page = SMALLEST_PAGE - object.address % SMALLEST_PAGE;

	/* A small object can be the last thing in its mapping. */
	if (v8_is_object(pointer) &&
	    !v8_read(heap, object.address, object.words, sizeof(object.words)) &&
	    in_page < sizeof(object.words))
		v8_read(heap, object.address, object.words, in_page);
	object.type = type_of_map(heap, object.words[0]);
	*ret = object.type == V8_NO_TYPE ? (struct v8_object){ .type = V8_NO_TYPE } : object;
	return object.type;
}

static uint32_t array_length(const struct v8_object *array)
{
	uint64_t length = v8_field(array, V8_ARRAY_LENGTH);

	return v8_is_smi(length) ? (uint32_t)v8_smi(length) : 0;
}

uint64_t v8_array_element(struct v8_heap *heap, const struct v8_object *array, uint64_t index)
{
	if (index >= array_length(array))
		return 0;

	uint64_t offset = V8_ARRAY_DATA + index * sizeof(uint64_t),
		 word = offset < sizeof(array->words) ? v8_field(array, (uint32_t)offset)
						      : v8_read_word(heap, array->address + offset);
	return word & ~(uint64_t)WEAK_BIT;
}

bool v8_array_bytes(struct v8_heap *heap, const struct v8_object *array, uint32_t offset,
		    struct buffer *to)
{
	uint32_t size = array_length(array);

	to->size = 0;
	if (size == 0 || size > ARRAY_SIZE_MAX)
		return false;

	uint8_t *room = buffer_room(to, size);
	if (!room || !v8_read(heap, array->address + offset, room, size))
		return false;
	to->size = size;
	return true;
}

bool v8_is_string(const struct v8_object *object)
{
	return object->type < V8_FIRST_NONSTRING_TYPE;
}

uint32_t v8_string_length(const struct v8_object *string)
{
	return v8_field_32(string, STRING_FIELD(length));
}

/* Of a string whose characters lie in a row at @address. */
static bool read_characters(struct v8_heap *heap, uint32_t type, uint64_t address, uint64_t start,
			    uint32_t n, uint16_t *to)
{
	if (!(type & V8_STRING_ONE_BYTE))
		return v8_read(heap, address + start * sizeof(*to), to, n * sizeof(*to));

	const uint8_t *narrow = (uint8_t *)to;
	if (!v8_read(heap, address + start, to, n))
		return false;
	while (n-- > 0)
		to[n] = narrow[n];
	return true;
}

/* Reads at least one code unit, and at most @n. Returns how many, or 0. */
static uint32_t read_piece(struct v8_heap *heap, struct v8_object string, uint64_t start,
			   uint32_t n, uint16_t *to)
{
	for (unsigned depth = 0; depth < STRING_DEPTH_MAX; depth++) {
		if (!v8_is_string(&string) || start >= v8_string_length(&string))
			return 0;
		n = (uint32_t)MIN(n, v8_string_length(&string) - start);

		uint64_t first = v8_field(&string, STRING_FIELD(first)),
			 second = v8_field(&string, STRING_FIELD(second));
		switch (string.type & V8_STRING_FORM_MASK) {
		case V8_STRING_SEQUENTIAL:
			first = string.address + STRING_FIELD(first);
			return read_characters(heap, string.type, first, start, n, to) ? n : 0;
		case V8_STRING_EXTERNAL:
			if (string.type & V8_STRING_UNCACHED)
				return 0;
			return read_characters(heap, string.type, second, start, n, to) ? n : 0;
		case V8_STRING_CONS:
			v8_object_read(heap, first, &string);
			if (v8_is_string(&string) && start >= v8_string_length(&string)) {
				start -= v8_string_length(&string);
				v8_object_read(heap, second, &string);
			}
			break;
		case V8_STRING_SLICED:
			start += (uint32_t)v8_smi(second);
			v8_object_read(heap, first, &string);
			break;
		case V8_STRING_THIN:
			v8_object_read(heap, first, &string);
			break;
		default:
			return 0;
		}
	}
	return 0;
}

bool v8_string_read(struct v8_heap *heap, const struct v8_object *string, uint32_t start,
		    uint32_t n, uint16_t *to)
{
	for (uint32_t done = 0, piece; done < n; done += piece) {
		piece = read_piece(heap, *string, (uint64_t)start + done, n - done, to + done);
		if (piece == 0)
			return false;
	}
	return v8_is_string(string);
}

static void put_utf8(struct buffer *to, uint32_t character)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	buffer_put_byte(to, (uint8_t)(leads[more] | character >> 6 * more));
	while (more-- > 0)
		buffer_put_byte(to, 0x80 | (character >> 6 * more & 0x3f));
}

static void append_units(const uint16_t *units, size_t n, struct buffer *to)
{
	for (size_t i = 0; i < n && to->size + 4 <= WALK_TEXT_MAX; i++) {
		uint32_t character = units[i];

		if ((character & 0xfc00) == 0xd800 && i + 1 < n &&
		    (units[i + 1] & 0xfc00) == 0xdc00)
			character = 0x10000 + ((character & 0x3ff) << 10 | (units[++i] & 0x3ff));
		else if ((character & 0xf800) == 0xd800)
			character = 0xfffd;
		put_utf8(to, character);
	}
}

bool v8_string_append(struct v8_heap *heap, const struct v8_object *string, struct buffer *to)
{
	uint16_t units[WALK_TEXT_MAX];
	uint32_t n = MIN(v8_string_length(string), (uint32_t)WALK_TEXT_MAX);

	if (!v8_string_read(heap, string, 0, n, units))
		return false;
	append_units(units, n, to);
	return !to->failed;
}

void v8_text_append(struct v8_text text, struct buffer *to)
{
	struct cursor bytes = cursor_over(text.bytes, text.size);
	uint16_t units[RAW_V8_TEXT_MAX];
	size_t n = 0;

	while (cursor_left(&bytes) > text.is_wide)
		units[n++] = (uint16_t)cursor_le(&bytes, 1U + text.is_wide);
	append_units(units, n, to);
}
