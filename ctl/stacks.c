#include "stacks.h"

#define TABLE_DEPTH_MAX 6

void output_stack(struct output *out, const char *title, const struct profile *names,
		  const struct profile_stack *stack)
{
	const char *functions[STACK_DEPTH_MAX + 1];
	size_t depth = stack ? MIN(stack->depth, ARRAY_SIZE(functions)) : 0;

	for (size_t i = 0; i < depth; i++)
		functions[i] = names->functions.items[stack->functions[i]]->name;
	if (!out->json && depth > TABLE_DEPTH_MAX) {
		functions[TABLE_DEPTH_MAX] = "...";
		depth = TABLE_DEPTH_MAX + 1;
	}
	output_strings(out, "stack", title, functions, depth, " < ");
}
