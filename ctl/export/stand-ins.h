/*
 * perf.data has only addresses, and a runtime's function has none. So each gets one in a made-up
 * library for its language, which is written beside the export and holds nothing but their names.
 */
#pragma once

#include "base/array.h"
#include "base/idmap.h"
#include "event/event.h"

/* No real mapping lies this high. */
#define STAND_IN_START(language) ((UINT64_C(1) << 60) + ((uint64_t)(language) << 40))
#define STAND_IN_SIZE (UINT64_C(1) << 32)

/* It starts zeroed. */
struct stand_ins {
	struct idmap addresses; /* By function. */
	ARRAY(struct runtime_function *) functions[LANGUAGE_COUNT];
	char *paths[LANGUAGE_COUNT]; /* NULL for a language without functions. */
};

void stand_ins_done(struct stand_ins *stand_ins);

/* Takes note of the functions of @stack, which may be NULL. Returns 0 or -ENOMEM. */
int stand_ins_learn(struct stand_ins *stand_ins, const struct stack *stack);

/* Writes the libraries for an export to @path, and says so. Returns the exit status. */
int stand_ins_write(struct stand_ins *stand_ins, const char *path);

/* 0 for a function of no language. */
static inline uint64_t stand_ins_address(const struct stand_ins *stand_ins,
					 const struct runtime_function *function)
{
	return idmap_get_number(&stand_ins->addresses, (uintptr_t)function);
}
