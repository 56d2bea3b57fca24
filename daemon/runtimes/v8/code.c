#include "runtimes/v8/code.h"

#include "base/clock.h"

/* The size and the alignment of a page of the heap. Only a huge function spans several. */
#define CHUNK_SIZE (256 * KIB)

/* A worker that ends frees its copy of the builtins. */
#define CHUNK_LIFETIME SECOND

#define CODE_ALIGNMENT 64
#define SEARCH_STEP (4 * KIB)

struct v8_chunk {
	enum v8_region region;
	uint64_t time;
};

struct v8_address_facts {
	enum v8_framing framing;
	bool follows_call;
};

/* A page starts with sizes, flags and pointers. Instructions are not that sparse. */
static enum v8_region read_region(struct v8_heap *heap, uint64_t start)
{
	uint64_t words[2];

	v8_read(heap, start, words, sizeof(words));
	if ((words[0] | words[1]) >> 47)
		return V8_IN_BUILTIN;
	return words[0] && words[1] ? V8_IN_HEAP : V8_REGION_UNKNOWN;
}

enum v8_region v8_region_of(struct v8_heap *heap, uint64_t address)
{
	uint64_t start = address & -CHUNK_SIZE;
	struct v8_chunk *chunk = v8_cache_get(heap, V8_CHUNKS, start);

	if (chunk && heap->time < chunk->time + CHUNK_LIFETIME)
		return chunk->region;

	enum v8_region region = read_region(heap, start);
	/* A mapping of builtins need not start where a chunk does. */
	if (region == V8_REGION_UNKNOWN && v8_read_word(heap, address))
		region = V8_IN_BUILTIN;
	if (region == V8_REGION_UNKNOWN)
		return chunk ? chunk->region : region;
	chunk = chunk ?: v8_cache_add(heap, V8_CHUNKS, start, sizeof(*chunk));
	if (chunk)
		*chunk = (struct v8_chunk){ region, heap->time };
	return region;
}

static void remember(struct v8_heap *heap, uint64_t address, struct v8_address_facts facts)
{
	struct v8_address_facts *known =
		v8_cache_get(heap, V8_ADDRESSES, address)
			?: v8_cache_add(heap, V8_ADDRESSES, address, sizeof(*known));

	if (!known)
		return;
	known->framing = facts.framing ?: known->framing;
	known->follows_call |= facts.follows_call;
}

enum v8_framing v8_builtin_framing(struct v8_heap *heap, uint64_t pc)
{
	const struct v8_address_facts *known = v8_cache_get(heap, V8_ADDRESSES, pc);

	if (known && known->framing != V8_FRAMING_UNKNOWN)
		return known->framing;

	enum v8_framing framing = v8_framing_at(heap, pc);
	if (framing != V8_FRAMING_UNKNOWN)
		remember(heap, pc, (struct v8_address_facts){ .framing = framing });
	return framing;
}

enum v8_word_kind v8_classify_word(struct v8_heap *heap, uint64_t word)
{
	const struct v8_address_facts *known = v8_cache_get(heap, V8_ADDRESSES, word);
	struct v8_object object;

	if (known && known->follows_call)
		return V8_RETURN_ADDRESS;
	/* The bytes before an object can look like a call. */
	if (word >> 47 || word < CHUNK_SIZE || v8_is_smi(word) ||
	    v8_object_read(heap, word, &object) != V8_NO_TYPE)
		return V8_VALUE;
	if (!v8_follows_call(heap, word))
		return V8_UNCERTAIN_WORD;
	remember(heap, word, (struct v8_address_facts){ .follows_call = true });
	return V8_RETURN_ADDRESS;
}

/* @words are the first two of what may be an InstructionStream. */
static bool is_header_of(struct v8_heap *heap, const uint64_t *words, uint64_t start,
			 struct v8_object *ret)
{
	return v8_is_object(words[0]) &&
	       v8_object_read(heap, words[1], ret) == heap->layout.type.code &&
	       v8_field(ret, heap->layout.version->code_start) == start;
}

bool v8_code_find(struct v8_heap *heap, uint64_t address, struct v8_object *ret)
{
	uint64_t header_size = CLAMP(heap->layout.stream_instructions, 16U, CODE_ALIGNMENT + 0U),
		 start = address & -(uint64_t)CODE_ALIGNMENT, block = 0;
	uint64_t words[SEARCH_STEP / sizeof(uint64_t)];

	for (; start % CHUNK_SIZE != 0; start -= CODE_ALIGNMENT) {
		uint64_t header = start - header_size;

		if (!block || header < block) {
			block = header & -SEARCH_STEP;
			if (!v8_read(heap, block, words, sizeof(words)))
				return false;
		}
		if (is_header_of(heap, &words[(header - block) / sizeof(*words)], start, ret))
			return address - start < v8_field_32(ret, heap->layout.version->code_size);
	}
	return false;
}
