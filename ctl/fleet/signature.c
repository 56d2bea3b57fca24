#include "fleet/signature.h"

#include <fnmatch.h>

#include "answers/pools.h"

/* A function that an overflowed stack has this often is part of the recursion. */
#define RECURSION_MIN 8

#define UNNAMED_MARK "+0x"

struct distinct_functions {
	struct {
		uint64_t id;
		size_t occurrences;
	} items[STACK_DEPTH_MAX + 1];
	size_t n;
};

/* Their frames differ with the distribution, the debug files and, as in memcpy, the processor. */
static bool is_of_system(const struct profile_function *function)
{
	static const char *const objects[] = { "",
					       "\\[vdso]",
					       "\\[kernel]",
					       "libc-2.*",
					       "libpthread[-.]*",
					       "libgcc_s.so*",
					       "libstdc++.so*",
					       "libc++.so*",
					       "libc++abi.so*" };

	for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
		if (fnmatch(objects[i], function->object, 0) == 0)
			return true;
	return is_in_c_library(function);
}

static struct slice cut_at(struct slice name, const char *mark)
{
	const char *found = memmem(name.bytes, name.size, mark, strlen(mark));

	return found ? (struct slice){ name.bytes, (size_t)(found - name.bytes) } : name;
}

/* Without what a compiler, a JVM or the symbolizer has appended. */
static struct slice source_name(const struct profile_function *function)
{
	static const char *const marks[] = { ".isra.",	   ".constprop.", ".part.",   ".cold",
					     ".lto_priv.", ".llvm.",	  ".__uniq.", ".localalias",
					     " [clone ",   " (.llvm." };
	struct slice name = cut_at(slice_of(function->name), " [inferred]");

	if (profile_is_of_language(function->object))
		return cut_at(name, "$$Lambda");
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		name = cut_at(name, marks[i]);
	return name;
}

static void add_function(struct distinct_functions *functions, uint64_t id)
{
	size_t at = 0;

	while (at < functions->n && functions->items[at].id != id)
		at++;
	functions->n += at == functions->n;
	functions->items[at].id = id;
	functions->items[at].occurrences++;
}

/*
 * An offset holds for one build, but it is all that tells two crashes in stripped code apart. So
 * unnamed frames count up to the first that has a name. An address in generated code never does.
 */
static void list_functions(const struct profile *names, const struct profile_stack *stack,
			   struct distinct_functions *functions)
{
	bool has_name = false;

	for (size_t i = 0; stack && i < MIN(stack->depth, ARRAY_SIZE(functions->items)); i++) {
		const struct profile_function *function =
			names->functions.items[stack->functions[i]];
		struct slice name = source_name(function);
		bool is_named = !strstr(function->name, UNNAMED_MARK);

		if (is_of_system(function) ||
		    (!is_named && (has_name || function->object[0] == '[')))
			continue;
		has_name |= is_named;

		/* Many files have a <module> or a main. */
		const char *file =
			profile_is_of_language(function->object) ? basename(function->file) : "";
		add_function(functions, stable_hash(name.bytes, name.size,
						    stable_hash(file, strlen(file), 0)));
	}
}

/* A stack can run out in any function of the cycle, or in any that those call. */
static uint64_t hash_recursion(const struct distinct_functions *functions)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < functions->n; i++)
		if (functions->items[i].occurrences >= RECURSION_MIN)
			hash += functions->items[i].id;
	return hash;
}

uint64_t crash_signature(const struct ending *ending, const struct profile *names,
			 const struct row_owner *owner)
{
	const char *cause = ending_cause_name(ending->cause);
	uint64_t hash = stable_hash(cause, strlen(cause), fatal_signal_of(&ending->exit));
	struct distinct_functions functions = { 0 };

	list_functions(names, ending->stack, &functions);
	if (functions.n == 0) {
		struct slice service = row_owner_service(owner);

		return STABLE_HASH_NUMBERS(hash, ending->signal.reason,
					   stable_hash_text(owner->comm),
					   stable_hash(service.bytes, service.size, 0));
	}
	if (ending->cause == CAUSE_STACK_OVERFLOW && hash_recursion(&functions))
		return STABLE_HASH_NUMBERS(hash, hash_recursion(&functions));
	for (size_t i = 0; i < functions.n; i++)
		hash = STABLE_HASH_NUMBERS(hash, functions.items[i].id);
	return hash;
}
