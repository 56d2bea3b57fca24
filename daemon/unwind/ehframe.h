/*
 * A copy of .eh_frame, with an index of its functions. libdw is no help here: it gives one damaged
 * instruction of five bytes hundreds of megabytes, and does not say how much memory it holds.
 */
#pragma once

#include "base/array.h"
#include "unwind/rule.h"

/* Longer entries count as damaged. This bounds the work for one instruction. */
#define EH_FRAME_ENTRY_SIZE_MAX 131072

struct eh_function {
	int32_t start;	   /* Its distance from the section. */
	uint32_t position; /* Of its entry. */
};

/* Whoever fills in the first three calls eh_frame_index(). */
struct eh_frame {
	uint8_t *bytes;
	size_t size;
	uint64_t address;
	ARRAY(struct eh_function) functions;
};

/* One function's description, and what it shares with others. */
struct eh_entry {
	uint64_t start, end;
	struct cursor common_program, program;
	uint64_t code_factor;
	int64_t data_factor;
	bool is_signal;
};

void eh_frame_done(struct eh_frame *frame);

/* Leaves out what is damaged. Returns 0 or -ENOMEM. */
int eh_frame_index(struct eh_frame *frame);

/*
 * Gives the last function that starts at or below @address, or returns false. Either way
 * *@ret_next is where the following one starts, or UINT64_MAX.
 */
bool eh_frame_find(const struct eh_frame *frame, uint64_t address, struct eh_entry *ret,
		   uint64_t *ret_next);

/* Runs the programs of @entry up to @address. Damage gives RULE_DEAD_END. */
void eh_frame_rule(const struct eh_frame *frame, const struct eh_entry *entry, uint64_t address,
		   struct rule *ret);

/* Where .eh_frame lies, by the start of the .eh_frame_hdr at @address; or 0. */
uint64_t eh_frame_address_from_header(struct cursor header, uint64_t address);
