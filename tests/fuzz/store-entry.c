/*
 * The input is an entry of the store, taken apart so that its checksums can be made right: a byte
 * with the size of the start of its index, that start, and the unpacked content of its one chunk.
 */
#include <xxhash.h>
#include <zstd.h>

#include "base/cursor.h"
#include "fuzz.h"
#include "symbols/demangle.h"
#include "symbols/entry.h"

static void put_together(struct cursor input, struct buffer *bytes)
{
	_cleanup_(buffer_done) struct buffer index = { 0 };
	size_t size = cursor_byte(&input);

	size = MIN(size, cursor_left(&input));
	buffer_append(&index, cursor_take(&input, size), size);

	buffer_append(bytes, ENTRY_MAGIC, ENTRY_MAGIC_SIZE);
	buffer_put_le(bytes, ENTRY_VERSION, 8);
	buffer_put_le(bytes, XXH3_64bits(bytes->data, bytes->size), 8);

	size_t bound = ZSTD_compressBound(cursor_left(&input));
	uint8_t *chunk = buffer_room(bytes, bound);
	size = ZSTD_compress(chunk, bound, input.at, cursor_left(&input), 1);
	bytes->size += size;
	buffer_put_le(&index, size, 4);
	buffer_put_le(&index, cursor_left(&input), 4);
	buffer_put_le(&index, XXH3_64bits(chunk, size), 8);

	buffer_append(bytes, index.data, index.size);
	buffer_put_le(bytes, index.size, 4);
	buffer_put_le(bytes, XXH3_64bits(index.data, index.size), 8);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_done) struct buffer bytes = { 0 }, name = { 0 };
	_cleanup_(entry_freep) struct entry *entry = NULL;
	const char *problem;

	put_together(cursor_over(data, size), &bytes);
	if (entry_open(&bytes, &entry, &problem) < 0)
		return 0;

	bool is_sound = entry_check(entry, &problem) == 0;
	for (uint64_t offset = 0; offset < 256; offset += 4) {
		const struct named_range *range;
		uint64_t address = offset;

		layout_address(entry_layout(entry), offset, &address);
		FUZZ_ASSERT(entry_find(entry, address, &range) == 0);
		if (!range)
			continue;
		FUZZ_ASSERT(is_sound && address - range->start < range->size);
		if (address - range->start < 4)
			buffer_put_demangled(&name, range->name);
	}
	return 0;
}
