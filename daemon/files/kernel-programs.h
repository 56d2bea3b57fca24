/*
 * Names for code that the kernel generates, above all BPF programs. These come and go, and others
 * take their place, so a sample gets the name at once. The kernel reports each one that is loaded
 * or unloaded, in order with the samples. It is asked about those that were there before.
 */
#pragma once

#include "base/array.h"
#include "base/idmap.h"
#include "broker/broker.h"
#include "decode/record.h"

struct kernel_program {
	uint64_t start, end;
	struct runtime_function *function;
};

/* It starts zeroed but for the first two, which it borrows. */
struct kernel_programs {
	struct pool *pool;
	struct broker_channel *channel;
	ARRAY(struct kernel_program) known; /* Sorted, and none overlaps another. */
	struct idmap asked;		    /* Addresses. */
};

void kernel_programs_done(struct kernel_programs *programs);

/* With no @symbol, such records have been lost. Returns 0 or -ENOMEM. */
int kernel_programs_take(struct kernel_programs *programs, const struct record_ksymbol *symbol);

/* Lends the program at @address until the next take, or NULL. */
struct runtime_function *kernel_programs_find(struct kernel_programs *programs, uint64_t address);
