#include "output/stacks.h"

#include <string.h>

#include "answers/pools.h"

/* Where no terminal sets a width. */
#define PIPE_DEPTH_MAX 12
#define NATIVE_LEAVES_MAX 3

size_t stack_first_shown(const struct profile *names, const struct profile_stack *stack)
{
	size_t first = c_library_entry(names, stack, allocator_entry(names, stack));

	return first > 0 && first + 1 < stack->depth &&
			       strstr(names->functions.items[stack->functions[first]]->name, "+0x")
		       ? first + 1
		       : first;
}

/*
 * A runtime's insides would fill it too. If the stack has a language's frames, only those are kept,
 * and the first few native ones. Returns how many that are.
 */
static size_t keep_language(const struct profile *names, const uint32_t *indexes,
			    const char **functions, size_t depth)
{
	size_t kept = 0;
	bool has_language = false;

	for (size_t i = 0; i < depth; i++) {
		if (!profile_is_of_language(names->functions.items[indexes[i]]->object))
			continue;
		if (!has_language)
			kept = MIN(i, (size_t)NATIVE_LEAVES_MAX);
		if (!has_language && kept < i)
			functions[kept++] = "...";
		has_language = true;
		functions[kept++] = functions[i];
	}
	return has_language ? kept : depth;
}

void output_stack(struct output *out, const char *title, const struct profile *names,
		  const struct profile_stack *stack)
{
	const char *functions[STACK_DEPTH_MAX + 1];
	size_t first = stack && !out->json ? stack_first_shown(names, stack) : 0;
	size_t depth = profile_stack_names(names, stack, functions) - first;
	size_t depth_max = out->json		   ? SIZE_MAX
			   : isatty(STDOUT_FILENO) ? 4 * PIPE_DEPTH_MAX
						   : PIPE_DEPTH_MAX;

	if (stack && !out->json)
		depth = keep_language(names, stack->functions + first, functions + first, depth);
	if (depth > depth_max) {
		functions[first + depth_max] = "...";
		depth = depth_max + 1;
	}
	out->cut_title = title ?: out->cut_title;
	output_strings(out, "stack", title, functions + first, depth, " < ");
}
