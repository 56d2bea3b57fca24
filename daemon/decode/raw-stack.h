#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/captures.h"
#include "util/registers.h"

/* The parts of a perf sample, as the kernel wrote them. Pointers are aligned to 8 bytes. */
struct raw_stack {
	const uint64_t *callchain; /* PERF_SAMPLE_CALLCHAIN, context markers included. */
	size_t callchain_size;
	uint64_t abi;		   /* PERF_SAMPLE_REGS_ABI_*. */
	const uint64_t *registers; /* Those of SAMPLE_REGISTERS; NULL if there is no ABI. */
	const uint8_t *bytes;	   /* From the user stack pointer on. */
	size_t size;
	const struct raw_stack_page *pages; /* Beyond those bytes, as a BPF program sent them. */
	size_t n_pages;
	const struct raw_capture *captures[CAPTURE_KIND_COUNT]; /* Each may be NULL. */
	uint64_t time;
	bool is_of_crash; /* Then the thread may have jumped to where there is no code. */
};
