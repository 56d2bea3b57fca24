#include "output/stacks.h"

#include <string.h>

#define TABLE_DEPTH_MAX 6

static bool is_in_c_library(const struct profile *names, uint32_t function)
{
	const char *object = names->functions.items[function]->object;

	return strncmp(object, "libc.so", strlen("libc.so")) == 0 ||
	       strncmp(object, "ld-", strlen("ld-")) == 0;
}

/* The insides of malloc or dlopen would fill a table's cell before it got to their caller. */
static size_t library_entry(const struct profile *names, const struct profile_stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++)
		if (!is_in_c_library(names, stack->functions[i]))
			return i > 0 ? i - 1 : 0;
	return 0;
}

void output_stack(struct output *out, const char *title, const struct profile *names,
		  const struct profile_stack *stack)
{
	const char *functions[STACK_DEPTH_MAX + 1];
	size_t first = stack && !out->json ? library_entry(names, stack) : 0;
	size_t depth = stack ? MIN(stack->depth - first, ARRAY_SIZE(functions)) : 0;

	for (size_t i = 0; i < depth; i++)
		functions[i] = names->functions.items[stack->functions[first + i]]->name;
	if (!out->json && depth > TABLE_DEPTH_MAX) {
		functions[TABLE_DEPTH_MAX] = "...";
		depth = TABLE_DEPTH_MAX + 1;
	}
	output_strings(out, "stack", title, functions, depth, " < ");
}
