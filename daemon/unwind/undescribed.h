/*
 * Functions that have a symbol and no unwind rule: hand-written assembly, and code that was built
 * without tables. As a debugger does, this reads their first instructions to find out how much of
 * the stack they take, and whether they keep a frame pointer. On aarch64 it reads all of them.
 */
#pragma once

#include "symbols/ehframe.h"
#include "unwind/aarch64-frames.h"
#include "unwind/rule.h"

#define UNDESCRIBED_FUNCTIONS_MAX 32768
#define PROLOGUE_SIZE 48

/* On aarch64, a piece of one in which the frame stays the same. */
struct undescribed_function {
	uint64_t start;
	uint32_t size;
	uint32_t frame_set_at; /* Where it first copies the stack pointer to the frame pointer. */
	union {
		uint8_t code[PROLOGUE_SIZE];
		struct aarch64_frame frame;
	};
};

/* By address. It starts zeroed. */
typedef ARRAY(struct undescribed_function) undescribed_list;

/* Takes the symbols of @symbols, which is @file or its debug file. Returns 0 or -ENOMEM. */
int undescribed_load(const struct elf_file *file, const struct elf_file *symbols,
		     const struct eh_frame *frames, undescribed_list *list);

/* False if none of them holds @address. */
bool undescribed_rule(const undescribed_list *list, const struct architecture *machine,
		      uint64_t address, struct rule *ret);
