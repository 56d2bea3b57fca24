#include <xxhash.h>
#include <zstd.h>

#include "base/cursor.h"
#include "symbols/entry.h"

#define CHUNK_RECORD_SIZE 24
#define RANGE_SIZE_MIN 4 /* Three numbers and a name. */

struct unpacked {
	uint8_t *bytes;
	struct named_range *ranges;
	size_t n_ranges;
};

struct symbol_chunk {
	uint64_t first_address, checksum;
	const uint8_t *packed;
	uint32_t packed_size, size;
	bool tried;
	struct unpacked unpacked;
};

struct entry {
	struct buffer bytes;
	uint32_t flags;
	struct object object;
	struct layout layout;
	struct symbol_chunk *chunks;
	size_t n_chunks, memory;
};

static int damaged(const char **ret_problem, const char *problem)
{
	*ret_problem = problem;
	return -EBADMSG;
}

static void unpacked_done(struct unpacked *unpacked)
{
	free(unpacked->bytes);
	free(unpacked->ranges);
}

static int read_header(struct entry *entry, const char **ret_problem)
{
	struct cursor cursor = cursor_over(entry->bytes.data, entry->bytes.size);
	const uint8_t *magic = cursor_take(&cursor, ENTRY_MAGIC_SIZE);
	uint32_t version = cursor_u32(&cursor);

	entry->flags = cursor_u32(&cursor);
	uint64_t checksum = cursor_u64(&cursor);
	if (cursor.failed)
		return damaged(ret_problem, "it is cut short");
	if (memcmp(magic, ENTRY_MAGIC, ENTRY_MAGIC_SIZE) != 0)
		return damaged(ret_problem, "it is not a symbol table of mmapd's");
	if (checksum != XXH3_64bits(magic, ENTRY_HEADER_SIZE - sizeof(checksum)))
		return damaged(ret_problem, "its header fails its checksum");
	return version > ENTRY_VERSION ? -EPROTONOSUPPORT : 0;
}

static bool read_object(struct cursor *index, struct object *object)
{
	const uint8_t *hash = cursor_take(index, CONTENT_HASH_SIZE);
	uint8_t size = cursor_byte(index);
	const uint8_t *build_id = cursor_take(index, size);

	if (index->failed || size > BUILD_ID_SIZE_MAX)
		return false;
	memcpy(object->hash, hash, CONTENT_HASH_SIZE);
	memcpy(object->build_id, build_id, size);
	object->build_id_size = size;
	return true;
}

static bool read_layout(struct cursor *index, struct layout *layout)
{
	layout->base = cursor_u64(index);
	layout->n_segments = cursor_byte(index);
	if (layout->n_segments > LAYOUT_SEGMENTS_MAX)
		return false;
	for (size_t i = 0; i < layout->n_segments; i++) {
		struct load_segment *segment = &layout->segments[i];

		segment->address = cursor_u64(index);
		segment->offset = cursor_u64(index);
		segment->file_size = cursor_u64(index);
		segment->executable = cursor_byte(index) & 1;
	}
	return true;
}

/* @body holds the chunks, one behind the other. */
static int read_chunk_list(struct entry *entry, struct cursor *index, struct cursor *body)
{
	size_t n = cursor_u32(index);

	if (index->failed || n > cursor_left(index) / CHUNK_RECORD_SIZE)
		return -EBADMSG;
	entry->chunks = calloc(n + 1, sizeof(*entry->chunks));
	if (!entry->chunks)
		return -ENOMEM;
	entry->n_chunks = n;
	entry->memory += n * sizeof(*entry->chunks);

	for (size_t i = 0; i < n; i++) {
		struct symbol_chunk *chunk = &entry->chunks[i];

		chunk->first_address = cursor_u64(index);
		chunk->packed_size = cursor_u32(index);
		chunk->size = cursor_u32(index);
		chunk->checksum = cursor_u64(index);
		chunk->packed = cursor_take(body, chunk->packed_size);
		if (body->failed || chunk->size == 0 || chunk->size > ENTRY_CHUNK_SIZE_MAX ||
		    (i > 0 && chunk->first_address <= chunk[-1].first_address))
			return -EBADMSG;
	}
	return cursor_left(body) == 0 ? 0 : -EBADMSG;
}

static int read_index(struct entry *entry, const char **ret_problem)
{
	if (entry->bytes.size < ENTRY_HEADER_SIZE + ENTRY_TRAILER_SIZE)
		return damaged(ret_problem, "it is cut short");

	const uint8_t *start = entry->bytes.data + ENTRY_HEADER_SIZE;
	size_t room = entry->bytes.size - ENTRY_HEADER_SIZE - ENTRY_TRAILER_SIZE;
	struct cursor trailer = cursor_over(start + room, ENTRY_TRAILER_SIZE);
	size_t size = cursor_u32(&trailer);
	if (size > room || cursor_u64(&trailer) != XXH3_64bits(start + room - size, size))
		return damaged(ret_problem, "it is cut short, or its index fails its checksum");

	struct cursor body = cursor_over(start, room - size);
	struct cursor index = cursor_over(start + room - size, size);
	int r = -EBADMSG;
	if (read_object(&index, &entry->object) && read_layout(&index, &entry->layout))
		r = read_chunk_list(entry, &index, &body);
	return r == -EBADMSG ? damaged(ret_problem, "its index makes no sense") : r;
}

int entry_open(struct buffer *bytes, struct entry **ret, const char **ret_problem)
{
	_cleanup_(entry_freep) struct entry *entry = calloc(1, sizeof(*entry));

	if (!entry) {
		buffer_done(bytes);
		return -ENOMEM;
	}
	entry->bytes = *bytes;
	*bytes = (struct buffer){ 0 };
	entry->memory = sizeof(*entry) + entry->bytes.size;

	int r = read_header(entry, ret_problem);
	if (r == 0)
		r = read_index(entry, ret_problem);
	if (r == 0)
		*ret = take_ptr(&entry);
	return r;
}

void entry_free(struct entry *entry)
{
	if (!entry)
		return;
	for (size_t i = 0; i < entry->n_chunks; i++)
		unpacked_done(&entry->chunks[i].unpacked);
	free(entry->chunks);
	buffer_done(&entry->bytes);
	free(entry);
}

static bool read_ranges(struct cursor *cursor, uint64_t address, size_t name_max,
			struct unpacked *unpacked)
{
	for (size_t i = 0; i < unpacked->n_ranges; i++) {
		struct named_range *range = &unpacked->ranges[i];
		uint64_t gap = cursor_varint(cursor);

		range->size = cursor_varint(cursor);
		uint64_t place = cursor_varint(cursor);
		range->skipped = place >> 1;
		range->is_data = place & 1;
		if (__builtin_add_overflow(address, gap, &range->start) ||
		    __builtin_add_overflow(range->start, range->size, &address))
			return false;
	}
	for (size_t i = 0; i < unpacked->n_ranges && !cursor->failed; i++) {
		size_t size = strnlen((const char *)cursor->at, cursor_left(cursor));

		if (size > name_max)
			return false;
		unpacked->ranges[i].name = (const char *)cursor_take(cursor, size + 1);
	}
	return !cursor->failed;
}

static int unpack(const struct entry *entry, const struct symbol_chunk *chunk, struct unpacked *ret,
		  const char **ret_problem)
{
	_cleanup_(unpacked_done) struct unpacked unpacked = { 0 };

	if (XXH3_64bits(chunk->packed, chunk->packed_size) != chunk->checksum)
		return damaged(ret_problem, "a chunk of symbols fails its checksum");
	unpacked.bytes = malloc(chunk->size);
	if (!unpacked.bytes)
		return -ENOMEM;
	size_t size =
		ZSTD_decompress(unpacked.bytes, chunk->size, chunk->packed, chunk->packed_size);
	if (size != chunk->size)
		return damaged(ret_problem, "a chunk of symbols cannot be unpacked");

	struct cursor cursor = cursor_over(unpacked.bytes, size);
	unpacked.n_ranges = cursor_varint(&cursor);
	if (unpacked.n_ranges == 0 || unpacked.n_ranges > size / RANGE_SIZE_MIN)
		return damaged(ret_problem, "a chunk of symbols makes no sense");
	unpacked.ranges = calloc(unpacked.n_ranges, sizeof(*unpacked.ranges));
	if (!unpacked.ranges)
		return -ENOMEM;
	if (!read_ranges(&cursor, chunk->first_address,
			 entry->flags & ENTRY_LINES ? SIZE_MAX : SYMBOL_NAME_MAX, &unpacked))
		return damaged(ret_problem, "a chunk of symbols makes no sense");
	*ret = unpacked;
	unpacked = (struct unpacked){ 0 };
	return 0;
}

static int visit_chunks(const struct entry *entry, int (*visit)(void *, const struct named_range *),
			void *context, const char **ret_problem)
{
	for (size_t i = 0; i < entry->n_chunks; i++) {
		_cleanup_(unpacked_done) struct unpacked unpacked = { 0 };

		int r = unpack(entry, &entry->chunks[i], &unpacked, ret_problem);
		for (size_t j = 0; visit && r == 0 && j < unpacked.n_ranges; j++)
			r = visit(context, &unpacked.ranges[j]);
		if (r < 0)
			return r;
	}
	return 0;
}

int entry_check(const struct entry *entry, const char **ret_problem)
{
	return visit_chunks(entry, NULL, NULL, ret_problem);
}

int entry_visit(const struct entry *entry,
		int (*visit)(void *context, const struct named_range *range), void *context)
{
	const char *problem;

	return visit_chunks(entry, visit, context, &problem);
}

const struct object *entry_object(const struct entry *entry)
{
	return &entry->object;
}

const struct layout *entry_layout(const struct entry *entry)
{
	return &entry->layout;
}

uint32_t entry_flags(const struct entry *entry)
{
	return entry->flags;
}

bool entry_is_full(const struct entry *entry)
{
	return entry->flags & ENTRY_FULL;
}

size_t entry_memory(const struct entry *entry)
{
	return entry->memory;
}

void entry_repack(struct entry *entry)
{
	for (struct symbol_chunk *chunk = entry->chunks; chunk < entry->chunks + entry->n_chunks;
	     chunk++) {
		if (!chunk->unpacked.ranges)
			continue;
		entry->memory -=
			chunk->size + chunk->unpacked.n_ranges * sizeof(struct named_range);
		unpacked_done(&chunk->unpacked);
		chunk->unpacked = (struct unpacked){ 0 };
		chunk->tried = false;
	}
}

size_t entry_packed_size(const struct entry *entry)
{
	return entry->bytes.size;
}

/* The list ends in a zeroed chunk, so every chunk has a next one. */
static int compare_to_chunk(const void *key, const void *item)
{
	const struct symbol_chunk *chunk = item;
	uint64_t address = *(const uint64_t *)key;

	if (address < chunk->first_address)
		return -1;
	return chunk[1].size > 0 && address >= chunk[1].first_address;
}

static int compare_to_range(const void *key, const void *item)
{
	const struct named_range *range = item;
	uint64_t address = *(const uint64_t *)key;

	return address < range->start ? -1 : address - range->start >= range->size;
}

int entry_find(struct entry *entry, uint64_t address, const struct named_range **ret)
{
	struct symbol_chunk *chunk =
		bsearch(&address, entry->chunks, entry->n_chunks, sizeof(*chunk), compare_to_chunk);

	*ret = NULL;
	if (!chunk)
		return 0;
	if (!chunk->tried) {
		const char *problem;

		if (unpack(entry, chunk, &chunk->unpacked, &problem) == -ENOMEM)
			return -ENOMEM;
		chunk->tried = true;
		if (chunk->unpacked.ranges)
			entry->memory += chunk->size + chunk->unpacked.n_ranges * sizeof(**ret);
	}
	if (chunk->unpacked.ranges)
		*ret = bsearch(&address, chunk->unpacked.ranges, chunk->unpacked.n_ranges,
			       sizeof(**ret), compare_to_range);
	return 0;
}
