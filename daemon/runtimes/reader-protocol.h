/* What crosses a reader's socket: one packet for a question, and one for its answer. */
#pragma once

#include "bpf/captures.h"
#include "runtimes/walk.h"

/* The stack follows it, and then the captured bytes. */
struct question_header {
	uint64_t time, pc, stack_pointer;
	struct registers registers;
	uint32_t interrupted, stack_size;
};

/* The items follow it. */
struct answer_header {
	int32_t result; /* As the runtime's open() gave it. */
	uint16_t is_full, is_gone;
	uint64_t cpu_time; /* All that the reader has used. */
};
