/* A named stack as a field of a row. */
#pragma once

#include "output/output.h"
#include "profile/profile.h"

/*
 * "stack" in JSON: all its functions, leaf first. A table has as many as fit, under @title,
 * from the call into the allocator or the C library on. @stack may be NULL.
 */
void output_stack(struct output *out, const char *title, const struct profile *names,
		  const struct profile_stack *stack);

/* Where a short form of @stack starts, since the insides of malloc or dlopen would fill it. */
size_t stack_first_shown(const struct profile *names, const struct profile_stack *stack);
