/*
 * Finds an instruction's line in a code object's table, a byte at a time. The formats are those of
 * Objects/lnotab_notes.txt in CPython 3.9 and 3.10, and of Objects/locations.md from 3.11 on.
 *
 * It is done here because the table may be freed before user space could read it, and is far larger
 * than the answer.
 */
#pragma once

#include "bpf/capture-draft.h"

#define LINE_CHUNK_SIZE 512

enum {
	LOCATION_SAME_LINE = 10, /* This and the next two add so much to the line. */
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG,
	LOCATION_NONE,
	LINE_DELTA_NONE = -128,
};

struct line_search {
	__u64 table, size, position, minor;
	__s64 target, end; /* In the table's own unit. The entries so far reach up to @end. */
	__s32 line;
	__u32 number, shift;
	bool is_in_number, has_line, has_failed;
	__u8 chunk[LINE_CHUNK_SIZE];
};

/* Each of these returns whether the search is over. */
static __always_inline bool take_location_byte(struct line_search *search, __u8 byte)
{
	if (byte & 0x80) {
		__u32 form = byte >> 3 & 15;

		if (search->end > search->target)
			return true;
		search->end += (byte & 7) + 1;
		search->has_line = form != LOCATION_NONE;
		search->is_in_number = form == LOCATION_NO_COLUMNS || form == LOCATION_LONG;
		search->number = search->shift = 0;
		if (form > LOCATION_SAME_LINE && form < LOCATION_NO_COLUMNS)
			search->line += (__s32)form - LOCATION_SAME_LINE;
	} else if (search->is_in_number) {
		search->number |= (byte & 63U) << (search->shift & 31);
		search->shift += 6;
		search->is_in_number = byte & 64;
		if (!search->is_in_number)
			search->line +=
				(__s32)(search->number >> 1) * (search->number & 1 ? -1 : 1);
	}
	return false;
}

/* A step in the code, and then one in the lines. In 3.9 the line holds after that code. */
static __always_inline bool take_pair_byte(struct line_search *search, __u8 byte)
{
	if (search->position % 2 == 0) {
		search->end += byte;
		return search->minor == 9 && search->end > search->target;
	}
	search->has_line = search->minor == 9 || (__s8)byte != LINE_DELTA_NONE;
	if (search->has_line)
		search->line += (__s8)byte;
	return search->end > search->target;
}

static long take_line_byte(__u64 step, struct line_search **pointer)
{
	struct line_search *search = *pointer;
	__u64 at = search->position % LINE_CHUNK_SIZE, left = search->size - search->position;

	if (left == 0)
		return 1;
	if (at == 0) {
		barrier_var(left);
		if (left > LINE_CHUNK_SIZE)
			left = LINE_CHUNK_SIZE;
		search->has_failed =
			!read_user(search->chunk, left, search->table + search->position);
		if (search->has_failed)
			return 1;
	}

	__u8 byte = search->chunk[at];
	if (search->minor >= 11 ? take_location_byte(search, byte) : take_pair_byte(search, byte))
		return 1;
	search->position++;
	return 0;
}

/* Set the table, its size, the minor version, the target and the first line. Returns 0 if unknown.
 */
static __always_inline __u32 find_line(struct line_search *search, __u32 *steps_left)
{
	search->position = search->end = 0;
	search->is_in_number = search->has_failed = false;
	search->has_line = true;
	if (search->target < 0) /* It has yet to start. */
		return search->line;

	*steps_left -= bpf_loop(*steps_left, take_line_byte, &search, 0);
	return *steps_left && search->has_line && !search->has_failed && search->line > 0
		       ? search->line
		       : 0;
}
