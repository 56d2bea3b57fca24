/* Turns a sample's registers and stack bytes into a stack of frames. */
#pragma once

#include "objects/objects.h"

/* The parts of a perf sample, as the kernel wrote them. Pointers are aligned to 8 bytes. */
struct raw_stack {
	const uint64_t *callchain; /* PERF_SAMPLE_CALLCHAIN, context markers included. */
	size_t callchain_size;
	uint64_t abi;		   /* PERF_SAMPLE_REGS_ABI_*. */
	const uint64_t *registers; /* Those of unwind_register_mask(); NULL if there is no ABI. */
	const uint8_t *bytes;	   /* From the user stack pointer on. */
	size_t size;
};

/* For sample_regs_user. */
uint64_t unwind_register_mask(void);

/*
 * Gives the caller a stack, leaf first, for a sample taken in @process as it is now. If @may_wait
 * and a table that it needs is still being loaded, returns -EAGAIN. Else 0 or -ENOMEM.
 */
int unwind(struct objects *objects, struct pool *pool, const struct process *process,
	   const struct raw_stack *raw, bool may_wait, struct stack **ret);
