/* Where the unwinding of one stack stands. */
#pragma once

#include "unwind/language.h"
#include "unwind/locate.h"

struct walk {
	const struct architecture *machine;
	struct locator locator;
	struct stack_copy copy;
	struct registers registers;
	uint64_t pc;
	bool interrupted; /* @pc is the next instruction, not a return address. */
	bool linked;	  /* The frame pointer was loaded through its predecessor. */

	/*
	 * The return addresses that the kernel found, and the frame pointer that it started from.
	 */
	const uint64_t *chain;
	size_t chain_size;
	uint64_t chain_start;

	struct frame_list *list;
	size_t stack_changes;

	struct pool *pool;
	struct runtime_function *unknown, *too_deep; /* Labels, once they are needed. */
};

/* A frame pointer points at the caller's frame pointer, and then the return address. */
static inline bool read_frame_record(const struct walk *walk, uint64_t record, uint64_t *link,
				     uint64_t *pc)
{
	return stack_copy_read(&walk->copy, record, link) &&
	       stack_copy_read(&walk->copy, record + walk->copy.word_size, pc);
}
