/*
 * Reads objects from the heap of a running process, and keeps what has been made of them.
 *
 * The garbage collector moves and frees objects meanwhile, so a pointer may lead to anything. The
 * reading that one walk does is limited, and so is the memory of the caches. They are emptied all
 * at once, and only between walks, so their entries may point at each other.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/idmap.h"
#include "runtimes/v8/layout.h"

#define V8_NO_TYPE UINT32_MAX
#define V8_KNOWN_MAPS 61

enum v8_cache {
	V8_SCRIPTS,
	V8_FUNCTIONS,
	V8_SITES,
	V8_CHUNKS, /* Those before it are of one thread. */
	V8_ADDRESSES,
	V8_CACHE_COUNT,
};

struct v8_heap {
	struct remote *memory;
	struct v8_layout layout;
	uint64_t time;	 /* Of the stack that is being walked. */
	uint32_t thread; /* Whose stack that is. */
	uint64_t budget; /* What that walk may still read, in bytes. */
	struct {
		uint64_t map;
		uint32_t type;
	} maps[V8_KNOWN_MAPS];
	struct idmap caches[V8_CACHE_COUNT];
	size_t cached_size;
};

/* The start of an object, as of one instant. */
struct v8_object {
	uint64_t address;
	uint32_t type;
	uint64_t words[V8_OBJECT_WORDS];
};

void v8_heap_done(struct v8_heap *heap);
void v8_heap_start_walk(struct v8_heap *heap, uint64_t time);

/* After a failure, @to is zeroed. */
bool v8_read(struct v8_heap *heap, uint64_t address, void *to, size_t size);
uint64_t v8_read_word(struct v8_heap *heap, uint64_t address);

/* Returns the object's type. If @pointer leads to none, that is V8_NO_TYPE and all words are 0. */
uint32_t v8_object_read(struct v8_heap *heap, uint64_t pointer, struct v8_object *ret);

static inline uint64_t v8_field(const struct v8_object *object, uint32_t offset)
{
	return object->words[offset / sizeof(uint64_t)];
}

static inline uint32_t v8_field_32(const struct v8_object *object, uint32_t offset)
{
	return (uint32_t)(v8_field(object, offset) >> (offset & 4 ? 32 : 0));
}

/* A Smi is a small integer, which takes the upper half of a word. */
static inline bool v8_is_smi(uint64_t word)
{
	return (uint32_t)word == 0;
}

static inline int32_t v8_smi(uint64_t word)
{
	return (int32_t)(word >> 32);
}

/* It is 0 if there is no such element. A weak reference is returned as a plain one. */
uint64_t v8_array_element(struct v8_heap *heap, const struct v8_object *array, uint64_t index);

/* Replaces the contents of @to with the bytes of @array, which start at @offset. */
bool v8_array_bytes(struct v8_heap *heap, const struct v8_object *array, uint32_t offset,
		    struct buffer *to);

bool v8_is_string(const struct v8_object *object);
uint32_t v8_string_length(const struct v8_object *string);

/* Copies @n of its UTF-16 code units, from @start on. */
bool v8_string_read(struct v8_heap *heap, const struct v8_object *string, uint32_t start,
		    uint32_t n, uint16_t *to);

/* Characters that BPF has copied. */
struct v8_text {
	const uint8_t *bytes;
	uint8_t size;
	bool is_wide;
};

/* These append as much as an answer has room for, in UTF-8. */
bool v8_string_append(struct v8_heap *heap, const struct v8_object *string, struct buffer *to);
void v8_text_append(struct v8_text text, struct buffer *to);

static inline uint64_t v8_cache_key(const struct v8_heap *heap, enum v8_cache cache, uint64_t key)
{
	return cache < V8_CHUNKS ? v8_mix(v8_mix(0, heap->thread), key) : key;
}

static inline void *v8_cache_get(const struct v8_heap *heap, enum v8_cache cache, uint64_t key)
{
	return idmap_get(&heap->caches[cache], v8_cache_key(heap, cache, key));
}

/* Lends a zeroed entry, or returns NULL if there is no room. An earlier one for @key is freed. */
void *v8_cache_add(struct v8_heap *heap, enum v8_cache cache, uint64_t key, size_t size);
