#include "output/stacks.h"

#include <string.h>

#include "answers/pools.h"

/* Where no terminal sets a width. */
#define PIPE_DEPTH_MAX 12

/* The insides of malloc or dlopen would fill a table's cell before it got to their caller. */
static size_t first_shown(const struct profile *names, const struct profile_stack *stack)
{
	size_t first = c_library_entry(names, stack, allocator_entry(names, stack));

	return first > 0 && first + 1 < stack->depth &&
			       strstr(names->functions.items[stack->functions[first]]->name, "+0x")
		       ? first + 1
		       : first;
}

void output_stack(struct output *out, const char *title, const struct profile *names,
		  const struct profile_stack *stack)
{
	const char *functions[STACK_DEPTH_MAX + 1];
	size_t first = stack && !out->json ? first_shown(names, stack) : 0;
	size_t depth = profile_stack_names(names, stack, functions) - first;
	size_t depth_max = out->json		   ? SIZE_MAX
			   : isatty(STDOUT_FILENO) ? 4 * PIPE_DEPTH_MAX
						   : PIPE_DEPTH_MAX;

	if (depth > depth_max) {
		functions[first + depth_max] = "...";
		depth = depth_max + 1;
	}
	out->cut_title = title ?: out->cut_title;
	output_strings(out, "stack", title, functions + first, depth, " < ");
}
