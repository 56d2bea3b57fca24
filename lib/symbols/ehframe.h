/*
 * A copy of .eh_frame and .debug_frame, with an index of its functions. libdw is no help here: it
 * gives one damaged instruction of five bytes hundreds of megabytes, and does not say how much
 * memory it holds.
 */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "symbols/elf-file.h"

/* Longer entries count as damaged. This bounds the work for one instruction. */
#define EH_FRAME_ENTRY_SIZE_MAX 131072

struct eh_function {
	int32_t start;	   /* Its distance from the section. */
	uint32_t position; /* Of its entry. */
};

/* The most that is copied of one object. */
#define EH_FRAME_SIZE_MAX (48 * MIB)

/* It starts zeroed. */
struct eh_frame {
	struct buffer bytes;
	size_t debug_start; /* From here on, the bytes are those of .debug_frame. */
	uint64_t address;
	uint8_t word_size;
	ARRAY(struct eh_function) functions;
};

/* One function's description, and what it shares with others. */
struct eh_entry {
	uint64_t start, end;
	struct cursor common_program, program;
	uint64_t code_factor;
	int64_t data_factor;
	uint8_t return_address; /* Its register. */
	bool is_signal;
};

void eh_frame_done(struct eh_frame *frame);

/* Both leave out what is damaged. -EFBIG: above the limit. */
int eh_frame_load(const struct elf_file *file, struct eh_frame *frame);

/* Adds the .debug_frame of @file, which may be a debug file, unless it has one already. */
int eh_frame_add_debug(const struct elf_file *file, struct eh_frame *frame);

static inline bool eh_frame_has_debug(const struct eh_frame *frame)
{
	return frame->bytes.size > frame->debug_start;
}

/* The functions are in the order of their addresses. */
bool eh_frame_function(const struct eh_frame *frame, size_t index, struct eh_entry *ret);

/*
 * Gives the last function that starts at or below @address, or returns false. Either way
 * *@ret_next is where the following one starts, or UINT64_MAX.
 */
bool eh_frame_find(const struct eh_frame *frame, uint64_t address, struct eh_entry *ret,
		   uint64_t *ret_next);
