/* The entries of .eh_frame, as the Linux Standard Base describes them, and of DWARF's .debug_frame.
 */
#include "symbols/ehframe.h"

#include <dwarf.h>
#include <errno.h>
#include <stdlib.h>

#include "base/io.h"

#define AUGMENTATION_SIZE_MAX 8

/* A common information entry. Neighbours share theirs, so the last one is kept. */
struct common {
	const uint8_t *source;
	struct eh_entry entry;
	uint8_t pointer_encoding;
	bool has_augmentation;
};

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, size_t word_size)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return cursor_le(cursor, word_size);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (uint64_t)cursor_signed_le(cursor, 4);
	case DW_EH_PE_udata2:
		return cursor_le(cursor, 2);
	case DW_EH_PE_sdata2:
		return (uint64_t)cursor_signed_le(cursor, 2);
	case DW_EH_PE_uleb128:
		return cursor_varint(cursor);
	case DW_EH_PE_sleb128:
		return (uint64_t)cursor_signed_varint(cursor);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

/* @here is the address at which the pointer is stored. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, size_t word_size,
			     uint64_t here)
{
	uint64_t value = read_encoded(cursor, encoding, word_size);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		return here + value;
	if ((encoding & 0xf0) != DW_EH_PE_absptr)
		cursor_fail(cursor);
	return value;
}

/* The entry at @position, without its length. Empty at the end, or if that length is wrong. */
static struct cursor entry_at(const struct eh_frame *frame, size_t position)
{
	struct cursor section = cursor_over(frame->bytes.data, frame->bytes.size);

	cursor_take(&section, position);
	uint32_t size = cursor_u32(&section);
	const uint8_t *bytes = cursor_take(&section, size);
	return cursor_over(bytes, section.failed ? 0 : size);
}

static bool read_augmentation(struct cursor *cursor, const char *letters, size_t word_size,
			      struct common *common)
{
	uint64_t size = cursor_varint(cursor);
	const uint8_t *bytes = cursor_take(cursor, size);
	if (cursor->failed)
		return false;

	struct cursor data = cursor_over(bytes, size);
	for (; *letters; letters++) {
		if (*letters == 'R')
			common->pointer_encoding = cursor_byte(&data);
		else if (*letters == 'S')
			common->entry.is_signal = true;
		else if (*letters == 'L')
			cursor_byte(&data);
		else if (*letters == 'P')
			read_encoded(&data, cursor_byte(&data), word_size);
		else if (*letters != 'B' && *letters != 'G') /* These two have no data. */
			return false;
	}
	return !data.failed;
}

static bool read_common(struct cursor cursor, size_t word_size, bool is_debug, struct common *ret)
{
	struct common common = { .source = cursor.at };
	char letters[AUGMENTATION_SIZE_MAX];

	if (cursor_left(&cursor) > EH_FRAME_ENTRY_SIZE_MAX ||
	    cursor_u32(&cursor) != (is_debug ? UINT32_MAX : 0))
		return false;
	uint8_t version = cursor_byte(&cursor);
	if (version != 1 && version != 3 && version != 4)
		return false;
	for (size_t n = 0; (letters[n] = (char)cursor_byte(&cursor));)
		if (++n == sizeof(letters))
			return false;
	/* The sizes of an address and of a segment selector. */
	if (version == 4 && cursor_le(&cursor, 2) != word_size)
		return false;
	common.entry.code_factor = cursor_varint(&cursor);
	common.entry.data_factor = cursor_signed_varint(&cursor);
	common.entry.return_address = cursor_byte(&cursor);
	common.has_augmentation = letters[0] != '\0';
	if (common.has_augmentation &&
	    (letters[0] != 'z' || !read_augmentation(&cursor, letters + 1, word_size, &common)))
		return false;
	common.entry.common_program = cursor;
	*ret = common;
	return true;
}

/* False unless a sound frame description entry is at @position. */
static bool read_entry(const struct eh_frame *frame, size_t position, struct common *common,
		       struct eh_entry *ret)
{
	struct cursor cursor = entry_at(frame, position);
	bool is_debug = position >= frame->debug_start;
	uint32_t link = cursor_u32(&cursor);
	if ((is_debug ? link == UINT32_MAX : link == 0 || link > position + 4) ||
	    cursor_left(&cursor) > EH_FRAME_ENTRY_SIZE_MAX)
		return false;

	struct cursor shared =
		entry_at(frame, is_debug ? frame->debug_start + link : position + 4 - link);
	if ((!common->source || shared.at != common->source) &&
	    !read_common(shared, frame->word_size, is_debug, common))
		return false;

	*ret = common->entry;
	ret->start = read_pointer(&cursor, common->pointer_encoding, frame->word_size,
				  frame->address + position + 8);
	ret->end = ret->start + read_encoded(&cursor, common->pointer_encoding, frame->word_size);
	if (common->has_augmentation)
		cursor_take(&cursor, cursor_varint(&cursor));
	ret->program = cursor;
	/* A linker leaves the entry of a discarded function at 0. */
	return !cursor.failed && ret->start != 0 && ret->start < ret->end;
}

static int compare_functions(const void *a, const void *b)
{
	const struct eh_function *first = a, *second = b;

	return COMPARE(first->start, second->start);
}

/* An empty entry ends the section only once @expected are found: BOLT writes more behind one. */
static int index_from(struct eh_frame *frame, size_t position, size_t expected)
{
	struct common common = { 0 };

	while (position < frame->bytes.size) {
		struct cursor cursor = entry_at(frame, position);
		struct eh_entry entry;

		if (cursor_left(&cursor) == 0 && frame->functions.n >= expected)
			break;
		if (read_entry(frame, position, &common, &entry)) {
			int64_t start = (int64_t)(entry.start - frame->address);
			struct eh_function function = { (int32_t)start, (uint32_t)position };

			if (function.start == start && array_push(&frame->functions, function) < 0)
				return -ENOMEM;
		}
		position += 4 + cursor_left(&cursor);
	}
	if (frame->functions.n > 1)
		qsort(frame->functions.items, frame->functions.n, sizeof(struct eh_function),
		      compare_functions);
	return 0;
}

/* Without section headers its size is unknown. */
static struct load_segment find_by_header(const struct elf_file *file, size_t *ret_count)
{
	const struct load_segment *place = &file->eh_frame_header;
	uint8_t bytes[20];
	ssize_t size =
		pread_all(file->fd, bytes, MIN(sizeof(bytes), place->file_size), place->offset);
	struct cursor header = cursor_over(bytes, (size_t)MAX(size, 0));
	uint8_t version = cursor_byte(&header), encoding = cursor_byte(&header);
	uint8_t count_encoding = (uint8_t)cursor_le(&header, 2);
	uint64_t address = read_pointer(&header, encoding, elf_word_size(file), place->address + 4);

	if (version != 1 || header.failed)
		return (struct load_segment){ 0 };
	*ret_count = read_encoded(&header, count_encoding, elf_word_size(file));
	for (size_t i = 0; i < file->layout.n_segments; i++) {
		const struct load_segment *segment = &file->layout.segments[i];
		uint64_t skipped = address - segment->address;

		if (skipped < segment->file_size)
			return (struct load_segment){ address, segment->offset + skipped,
						      MIN(segment->file_size - skipped,
							  EH_FRAME_SIZE_MAX) };
	}
	return (struct load_segment){ 0 };
}

/* Of several sections by that name, the largest. */
static struct load_segment find_section(const struct elf_file *file)
{
	struct load_segment found = { 0 };

	for (size_t i = 0; i < file->sections.n; i++) {
		const GElf_Shdr *header = &file->sections.items[i].header;

		if (strcmp(file->sections.items[i].name, ".eh_frame") == 0 &&
		    header->sh_type != SHT_NOBITS && header->sh_size > found.file_size)
			found = (struct load_segment){ header->sh_addr, header->sh_offset,
						       header->sh_size };
	}
	return found;
}

int eh_frame_load(const struct elf_file *file, struct eh_frame *frame)
{
	struct load_segment place = find_section(file);
	size_t expected = SIZE_MAX;

	if (place.file_size == 0)
		place = find_by_header(file, &expected);
	frame->word_size = (uint8_t)elf_word_size(file);
	frame->address = place.file_size ? place.address : file->layout.base;
	if (place.file_size == 0 || place.file_size > EH_FRAME_SIZE_MAX)
		return place.file_size ? -EFBIG : 0;
	frame->bytes.data = malloc(place.file_size);
	if (!frame->bytes.data)
		return -ENOMEM;
	frame->bytes.capacity = place.file_size;

	ssize_t size = pread_all(file->fd, frame->bytes.data, place.file_size, place.offset);
	if (size < 0)
		return (int)size;
	frame->bytes.size = frame->debug_start = (size_t)size;
	return index_from(frame, 0, expected);
}

int eh_frame_add_debug(const struct elf_file *file, struct eh_frame *frame)
{
	if (eh_frame_has_debug(frame))
		return 0;

	int r = elf_section_append(file, ".debug_frame", EH_FRAME_SIZE_MAX - frame->bytes.size,
				   &frame->bytes);
	return r < 0 || !eh_frame_has_debug(frame)
		       ? r
		       : index_from(frame, frame->debug_start, SIZE_MAX);
}

bool eh_frame_function(const struct eh_frame *frame, size_t index, struct eh_entry *ret)
{
	return read_entry(frame, frame->functions.items[index].position, &(struct common){ 0 },
			  ret);
}

bool eh_frame_find(const struct eh_frame *frame, uint64_t address, struct eh_entry *ret,
		   uint64_t *ret_next)
{
	const struct eh_function *functions = frame->functions.items;
	int64_t distance = (int64_t)(address - frame->address);
	size_t low = 0, high = frame->functions.n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (functions[middle].start <= distance)
			low = middle + 1;
		else
			high = middle;
	}
	*ret_next = low < frame->functions.n ? frame->address + (uint64_t)functions[low].start
					     : UINT64_MAX;
	return low > 0 && eh_frame_function(frame, low - 1, ret);
}

void eh_frame_done(struct eh_frame *frame)
{
	buffer_done(&frame->bytes);
	free(frame->functions.items);
	*frame = (struct eh_frame){ 0 };
}
