#include "report/origins.h"

#include <string.h>

#define WITH_STACK_MAX 30000
#define WITH_NAME_MAX 60000
#define FRAMES_MAX 600000
#define DEPTH_MAX 96

struct origin {
	struct stack *stack;
	struct text *name;
	uint32_t pid; /* If the stack has generated code, whose names are the process's own. */
	bool nameless;
	uint32_t number;
	const struct profile_stack *named;
};

void origins_done(struct origins *origins)
{
	for (size_t i = 0; i < origins->all.n; i++) {
		stack_unref(origins->all.items[i]->stack);
		text_unref(origins->all.items[i]->name);
		free(origins->all.items[i]);
	}
	free(origins->all.items);
	hashset_done(&origins->set);
	collector_free(origins->collector);
	profile_done(&origins->named);
}

static uint64_t hash_origin(const struct origin *origin)
{
	const uint64_t key[] = { (uintptr_t)origin->stack, (uintptr_t)origin->name, origin->pid };

	return hash_bytes(key, sizeof(key), 0);
}

static bool same_origin(const void *item, const void *key)
{
	const struct origin *a = item, *b = key;

	return a->stack == b->stack && a->name == b->name && a->pid == b->pid &&
	       a->nameless == b->nameless;
}

static int add(struct origins *origins, const struct process *process, const struct origin *like)
{
	struct origin *origin = malloc(sizeof(*origin));

	if (!origin || array_push(&origins->all, origin) < 0) {
		free(origin);
		return -ENOMEM;
	}
	*origin = *like;
	stack_ref(origin->stack);
	text_ref(origin->name);
	if (hashset_add(&origins->set, hash_origin(origin), origin) < 0)
		return -ENOMEM;
	if (!origin->stack)
		return 0;

	origins->frames += origin->stack->depth;
	if (!origins->collector)
		origins->collector = collector_new(PROFILE_UNTYPED, false);
	if (!origins->collector)
		return -ENOMEM;
	return collector_add(origins->collector, process, 0, origin->stack, 0, 0, origin->number);
}

int origins_find(struct origins *origins, const struct process *process,
		 const struct mapping *mapping, uint32_t *ret)
{
	struct origin key = {
		.stack = mapping->stack,
		.name = mapping->file ? mapping->file->path : NULL,
		.pid = mapping->stack && process->memory->jit.n_mappings ? process->pid : 0,
		.number = (uint32_t)origins->all.n,
	};

	for (;;) {
		const struct origin *known =
			hashset_find(&origins->set, hash_origin(&key), same_origin, &key);

		*ret = known ? known->number : key.number;
		if (known)
			return 0;
		if (key.stack &&
		    (origins->all.n >= WITH_STACK_MAX || origins->frames >= FRAMES_MAX))
			key = (struct origin){ .name = key.name, .number = key.number };
		else if (key.name && origins->all.n >= WITH_NAME_MAX)
			key = (struct origin){ .nameless = true, .number = key.number };
		else
			return add(origins, process, &key);
		origins->overflowed = true;
	}
}

static int add_named(const struct origins *origins, const struct origin *origin,
		     struct profile *mapped)
{
	const char *name = origin->nameless ? "[other]" : "[anon]";
	size_t depth = origin->named ? origin->named->depth : 0, n = 1;
	uint32_t functions[1 + DEPTH_MAX + 1];
	int r = profile_add_function(mapped, origin->name ? origin->name->bytes : name, "",
				     &functions[0]);

	for (size_t i = 0; r == 0 && i < MIN(depth, DEPTH_MAX); i++) {
		const struct profile_function *function =
			origins->named.functions.items[origin->named->functions[i]];

		r = profile_add_function(mapped, function->name, function->object, &functions[n++]);
	}
	if (r == 0 && depth > DEPTH_MAX)
		r = profile_add_function(mapped, PROFILE_TRUNCATED, "", &functions[n++]);
	if (r < 0)
		return r;

	/* No report_tag() is as large as this, so the stack stays one of its own. */
	struct profile_owner owner = { .tag = UINT64_MAX - origin->number };
	return profile_add_stack(mapped, owner, functions, n, 0, 0);
}

int origins_name(struct origins *origins, struct symbolizer *symbolizer, struct profile *mapped)
{
	int r = origins->collector
			? collector_finish(origins->collector, symbolizer, &origins->named)
			: 0;

	for (size_t i = 0; r == 0 && i < origins->named.stacks.n; i++) {
		const struct profile_stack *stack = origins->named.stacks.items[i];

		origins->all.items[stack->owner.tag]->named = stack;
	}
	for (size_t i = 0; r == 0 && i < origins->all.n; i++)
		r = add_named(origins, origins->all.items[i], mapped);
	return r;
}
