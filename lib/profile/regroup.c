#include "profile/regroup.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"

typedef ARRAY(uint32_t) function_list;

typedef int stack_rewriter(const struct profile *from, const struct profile_stack *stack,
			   struct profile *to, function_list *functions);

static int regroup(struct profile *profile, stack_rewriter *rewrite)
{
	_cleanup_(profile_done) struct profile other = { .type = profile->type };
	function_list functions = { 0 };
	int r = 0;

	for (size_t i = 0; r == 0 && i < profile->stacks.n; i++) {
		const struct profile_stack *stack = profile->stacks.items[i];

		functions.n = 0;
		r = array_reserve(&functions, stack->depth + 1) ?: rewrite(profile, stack, &other, &functions)
			?: profile_add_stack(&other, (struct profile_owner){ 0 }, functions.items, functions.n, stack->count, stack->weight);
	}
	free(functions.items);
	if (r < 0)
		return r;
	profile_done(profile);
	*profile = other;
	other = (struct profile){ 0 };
	return 0;
}

/* A label belongs to no object, and stays as it is. */
static int to_objects(const struct profile *from, const struct profile_stack *stack,
		      struct profile *to, function_list *functions)
{
	for (size_t i = 0; i < stack->depth; i++) {
		const struct profile_function *function =
			from->functions.items[stack->functions[i]];
		const char *object = *function->object ? function->object : function->name;

		if (profile_add_function(to, object, function->object,
					 &functions->items[functions->n++]) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int to_owner(const struct profile *from _unused_, const struct profile_stack *stack,
		    struct profile *to, function_list *functions)
{
	const struct profile_function like = { stack->owner.comm, "", "", .pid = stack->owner.pid,
					       .tid = stack->owner.tid };

	return profile_add_like(to, &like, &functions->items[functions->n++]);
}

int profile_group_by_object(struct profile *profile)
{
	return regroup(profile, to_objects);
}

int profile_group_by_owner(struct profile *profile)
{
	return regroup(profile, to_owner);
}

/* Boyer and Moore's vote finds the only candidate, and a second pass checks it. */
const char *profile_majority(const struct profile *profile,
			     const char *(*object_of)(const struct profile *profile,
						      const struct profile_stack *stack))
{
	const char *leader = NULL;
	int64_t lead = 0;

	for (int pass = 0; pass < 2; pass++) {
		lead = 0;
		for (size_t i = 0; i < profile->stacks.n; i++) {
			const char *object = object_of(profile, profile->stacks.items[i]);
			int64_t weight = (int64_t)profile->stacks.items[i]->weight;

			if (!object)
				continue;
			lead += leader && strcmp(object, leader) == 0 ? weight : -weight;
			if (pass == 0 && lead < 0) {
				leader = object;
				lead = -lead;
			}
		}
	}
	return lead > 0 ? leader : NULL;
}
