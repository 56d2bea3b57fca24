/* The layout is that of functab and _func in Go's runtime. */
#include "unwind/golang.h"

#include <elf.h>

#include "base/cleanup.h"
#include "symbols/go-table.h"

#define FRAME_SIZES_POSITION 16
#define FRAME_SIZE_MAX (1 << 30)
#define FRAME_SIZE_CHANGES_MAX 65536
#define TEXT_PADDING_MAX 64

enum {
	FUNCTION_IS_TOP = 1,
	FUNCTION_WRITES_SP = 2,
};

static struct cursor cursor_at(const struct go_frames *frames, uint64_t position)
{
	struct cursor cursor = cursor_over(frames->bytes, frames->size);

	cursor_take(&cursor, position);
	return cursor;
}

static uint32_t word_at(const struct go_frames *frames, uint64_t position)
{
	struct cursor cursor = cursor_at(frames, position);

	return cursor_u32(&cursor);
}

/* The one after the last function starts where that ends. */
static uint32_t function_start(const struct go_frames *frames, size_t index)
{
	return word_at(frames, frames->functions_position + 8 * index);
}

int go_frames_load(const struct elf_file *file, size_t limit, struct go_frames *ret)
{
	struct go_header header;
	const struct elf_section *table = go_table_find(file, &header);
	const struct elf_section *text = elf_section_named(file, ".text");

	if (file->machine != EM_X86_64 || !table || !text ||
	    header.values_offset > header.functions_offset ||
	    header.functions_offset >= table->header.sh_size ||
	    header.n_functions >= (table->header.sh_size - header.functions_offset) / 8)
		return 0;

	_cleanup_(go_frames_done) struct go_frames frames = {
		.size = table->header.sh_size - header.values_offset,
		.functions_position = header.functions_offset - header.values_offset,
		.n_functions = header.n_functions,
		.flags_position = header.magic == GO_MAGIC_1_18 ? 37 : 41,
		.text_address = header.text_start,
	};
	if (frames.size > limit)
		return -EFBIG;
	frames.bytes = malloc(frames.size);
	if (!frames.bytes)
		return -ENOMEM;
	if (elf_section_read(file, table, header.values_offset, frames.bytes, frames.size) < 0)
		return 0;

	/* Left to a relocation: then it is known only if .text holds nothing else. */
	if (frames.text_address == 0) {
		if (text->header.sh_size - function_start(&frames, frames.n_functions) >
		    TEXT_PADDING_MAX)
			return 0;
		frames.text_address = text->header.sh_addr;
	}
	*ret = frames;
	frames.bytes = NULL;
	return 0;
}

void go_frames_done(struct go_frames *frames)
{
	free(frames->bytes);
	*frames = (struct go_frames){ 0 };
}

/* The table holds pairs: a change of the value, and for how many bytes of code it holds. */
static int64_t frame_size_at(struct cursor table, uint64_t distance)
{
	int64_t size = -1;

	for (unsigned i = 0; i < FRAME_SIZE_CHANGES_MAX; i++) {
		uint32_t change = (uint32_t)cursor_varint(&table);
		uint64_t length = cursor_varint(&table);

		if (change == 0 || table.failed)
			break;
		size += change & 1 ? ~(int64_t)(change >> 1) : change >> 1;
		if (distance < length)
			return size;
		distance -= length;
	}
	return -1;
}

static void function_rule(const struct go_frames *frames, uint64_t record, uint64_t distance,
			  struct rule *ret)
{
	struct cursor at_flags = cursor_at(frames, record + frames->flags_position);
	uint8_t flags = cursor_byte(&at_flags);
	uint32_t sizes = word_at(frames, record + FRAME_SIZES_POSITION);
	int64_t size = sizes ? frame_size_at(cursor_at(frames, sizes), distance) : -1;

	if (flags & FUNCTION_IS_TOP) {
		*ret = (struct rule){ .kind = RULE_ROOT };
	} else if (size < 0 || size > FRAME_SIZE_MAX) {
		*ret = (struct rule){ .kind = RULE_DEAD_END };
	} else if (flags & FUNCTION_WRITES_SP) {
		/* It switches stacks. Only its frame pointer, if it has one, leads back. */
		*ret = (struct rule){ .kind = size > 0 ? RULE_UNKNOWN : RULE_DEAD_END };
	} else {
		rule_set_frame_size(ret, (int32_t)size);
		ret->has_frame_pointer = size > 0;
		if (ret->has_frame_pointer)
			rule_add(ret, architecture.frame_pointer, RECOVER_AT_OFFSET, -16);
	}
}

bool go_frames_rule(const struct go_frames *frames, uint64_t address, struct rule *ret)
{
	uint64_t distance = address - frames->text_address;
	size_t low = 0, high = frames->n_functions;

	if (high == 0 || distance < function_start(frames, 0) ||
	    distance >= function_start(frames, high))
		return false;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (function_start(frames, middle) <= distance)
			low = middle;
		else
			high = middle;
	}
	uint64_t record = word_at(frames, frames->functions_position + 8 * low + 4);
	function_rule(frames, frames->functions_position + record,
		      distance - function_start(frames, low), ret);
	return true;
}
