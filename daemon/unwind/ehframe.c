/* The entries of .eh_frame, as the Linux Standard Base describes them. */
#include "unwind/ehframe.h"

#include <dwarf.h>
#include <errno.h>
#include <stdlib.h>

#define AUGMENTATION_SIZE_MAX 8

/* A common information entry. Neighbours share theirs, so the last one is kept. */
struct common {
	const uint8_t *source;
	struct eh_entry entry;
	uint8_t pointer_encoding;
	bool has_augmentation;
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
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
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t here)
{
	uint64_t value = read_number(cursor, encoding);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		return here + value;
	if ((encoding & 0xf0) != DW_EH_PE_absptr)
		cursor_fail(cursor);
	return value;
}

uint64_t eh_frame_address_from_header(struct cursor header, uint64_t address)
{
	uint8_t version = cursor_byte(&header), encoding = cursor_byte(&header);

	cursor_take(&header, 2);
	uint64_t pointer = read_pointer(&header, encoding, address + 4);
	return version == 1 && !header.failed ? pointer : 0;
}

/* The entry at @position, without its length. Empty at the end, or if that length is wrong. */
static struct cursor entry_at(const struct eh_frame *frame, size_t position)
{
	struct cursor section = cursor_over(frame->bytes, frame->size);

	cursor_take(&section, position);
	uint32_t size = cursor_u32(&section);
	const uint8_t *bytes = cursor_take(&section, size);
	return cursor_over(bytes, section.failed ? 0 : size);
}

static bool read_augmentation(struct cursor *cursor, const char *letters, struct common *common)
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
			read_number(&data, cursor_byte(&data));
		else if (*letters != 'B' && *letters != 'G') /* These two have no data. */
			return false;
	}
	return !data.failed;
}

static bool read_common(struct cursor cursor, struct common *ret)
{
	struct common common = { .source = cursor.at };
	char letters[AUGMENTATION_SIZE_MAX];

	if (cursor_left(&cursor) > EH_FRAME_ENTRY_SIZE_MAX || cursor_u32(&cursor) != 0)
		return false;
	uint8_t version = cursor_byte(&cursor);
	if (version != 1 && version != 3)
		return false;
	for (size_t n = 0; (letters[n] = (char)cursor_byte(&cursor));)
		if (++n == sizeof(letters))
			return false;
	common.entry.code_factor = cursor_varint(&cursor);
	common.entry.data_factor = cursor_signed_varint(&cursor);
	if (cursor_byte(&cursor) != architecture.return_address)
		return false;
	common.has_augmentation = letters[0] != '\0';
	if (common.has_augmentation &&
	    (letters[0] != 'z' || !read_augmentation(&cursor, letters + 1, &common)))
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
	uint32_t distance = cursor_u32(&cursor);
	if (distance == 0 || distance > position + 4 ||
	    cursor_left(&cursor) > EH_FRAME_ENTRY_SIZE_MAX)
		return false;

	struct cursor shared = entry_at(frame, position + 4 - distance);
	if ((!common->source || shared.at != common->source) && !read_common(shared, common))
		return false;

	*ret = common->entry;
	ret->start = read_pointer(&cursor, common->pointer_encoding, frame->address + position + 8);
	ret->end = ret->start + read_number(&cursor, common->pointer_encoding);
	if (common->has_augmentation)
		cursor_take(&cursor, cursor_varint(&cursor));
	ret->program = cursor;
	return !cursor.failed && ret->start < ret->end;
}

static int compare_functions(const void *a, const void *b)
{
	const struct eh_function *first = a, *second = b;

	return COMPARE(first->start, second->start);
}

int eh_frame_index(struct eh_frame *frame)
{
	struct common common = { 0 };
	size_t position = 0;

	for (;;) {
		struct cursor cursor = entry_at(frame, position);
		struct eh_entry entry;

		if (cursor_left(&cursor) == 0)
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

bool eh_frame_find(const struct eh_frame *frame, uint64_t address, struct eh_entry *ret,
		   uint64_t *ret_next)
{
	const struct eh_function *functions = frame->functions.items;
	int64_t distance = (int64_t)(address - frame->address);
	size_t low = 0, high = frame->functions.n;
	struct common common = { 0 };

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (functions[middle].start <= distance)
			low = middle + 1;
		else
			high = middle;
	}
	*ret_next = low < frame->functions.n ? frame->address + (uint64_t)functions[low].start
					     : UINT64_MAX;
	return low > 0 && read_entry(frame, functions[low - 1].position, &common, ret);
}

void eh_frame_done(struct eh_frame *frame)
{
	free(frame->bytes);
	free(frame->functions.items);
	*frame = (struct eh_frame){ 0 };
}
