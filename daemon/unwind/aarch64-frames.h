/*
 * Derives from aarch64 code what its unwind table would say. The vDSO has none, and nor has most
 * assembly. Instructions have one size and few of them touch the stack, so this can follow a whole
 * function, with its branches and epilogues.
 */
#pragma once

#include "unwind/rule.h"

#define AARCH64_INSTRUCTION_SIZE 4
#define AARCH64_INSTRUCTIONS_MAX 4096

enum aarch64_frame_kind {
	AARCH64_UNREACHED, /* By any path that is understood. */
	AARCH64_SIZED,
	AARCH64_UNSIZED, /* The stack pointer has moved by an amount that is not known. */
	AARCH64_SIGNAL_RETURN,
};

/* A function's frame before one instruction. It has no padding. */
struct aarch64_frame {
	int32_t size;
	/* Where x29 and x30 are saved, from the CFA. 0 if they are not. */
	int32_t frame_pointer_at, link_at;
	uint16_t kind;
	uint8_t has_record;    /* x29 points at the two. */
	uint8_t has_lost_link; /* x30 no longer holds the return address. */
};

/* Fills a frame for each of the @n instructions of a function. */
void aarch64_trace_frames(const uint32_t *code, size_t n, struct aarch64_frame *ret);

void aarch64_frame_rule(const struct aarch64_frame *frame, const struct architecture *machine,
			struct rule *ret);
