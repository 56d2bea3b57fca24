#include "fleet/rollup.h"

#include <string.h>

void rollup_done(struct rollup *rollup)
{
	struct rollup_group *group;

	IDMAP_FOREACH(&rollup->groups, group) {
		row_owner_unref(&group->owner);
		free(group->functions.items);
	}
	idmap_free_values(&rollup->groups);
	free(rollup->scratch.items);
	*rollup = (struct rollup){ 0 };
}

static struct rollup_group *group_for(struct rollup *rollup, const struct row_owner *owner)
{
	uint64_t id =
		STABLE_HASH_NUMBERS(stable_hash_text(owner->comm), stable_hash_text(owner->cgroup));

	if (owner->pod.name)
		id = STABLE_HASH_NUMBERS(id, stable_hash_text(owner->pod.name),
					 stable_hash_text(owner->pod.container));
	struct rollup_group *group = idmap_get(&rollup->groups, id);
	if (group)
		return group;

	group = malloc(sizeof(*group));
	if (!group || idmap_put(&rollup->groups, id, group) < 0) {
		free(group);
		return NULL;
	}
	*group = (struct rollup_group){ .id = id,
					.owner = row_owner_ref(*owner),
					.since = UINT64_MAX };
	return group;
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = ((const struct rollup_function *)a)->id,
		 y = ((const struct rollup_function *)b)->id;

	return COMPARE(x, y);
}

/* Where a function's sums are, and the last stack that it has counted. */
struct slot {
	uint32_t sums, stack; /* Each from 1 on. */
};

static int find_sums(struct rollup_group *group, size_t n_sorted, uint64_t id, struct slot *slot)
{
	struct rollup_function fresh = { .id = id };
	struct rollup_function *found = n_sorted ? bsearch(&fresh, group->functions.items, n_sorted,
							   sizeof(fresh), compare_ids)
						 : NULL;

	if (!found && array_push(&group->functions, fresh) < 0)
		return -ENOMEM;
	slot->sums = (uint32_t)(found ? (size_t)(found - group->functions.items) + 1
				      : group->functions.n);
	return 0;
}

static int add_stack(struct rollup_group *group, size_t n_sorted, const struct profile_stack *stack,
		     uint32_t number, const uint64_t *ids, struct slot *slots)
{
	group->samples += stack->count;
	group->cpu += stack->weight;
	for (size_t i = 0; i < stack->depth; i++) {
		struct slot *slot = &slots[stack->functions[i]];

		if (slot->stack == number)
			continue;
		if (!slot->sums && find_sums(group, n_sorted, ids[stack->functions[i]], slot) < 0)
			return -ENOMEM;

		struct rollup_function *sums = &group->functions.items[slot->sums - 1];
		slot->stack = number;
		sums->total += (uint32_t)stack->count;
		sums->total_cpu += stack->weight;
		sums->self += i == 0 ? (uint32_t)stack->count : 0;
		sums->self_cpu += i == 0 ? stack->weight : 0;
	}
	return 0;
}

/* Sorts the functions from @n_sorted on, and merges them into those before. */
static int restore_order(struct rollup *rollup, struct rollup_group *group, size_t n_sorted)
{
	struct rollup_function *items = group->functions.items;
	size_t n_fresh = group->functions.n - n_sorted;

	if (n_fresh == 0)
		return 0;
	if (array_reserve(&rollup->scratch, n_fresh) < 0)
		return -ENOMEM;
	rollup->n_functions += n_fresh;

	struct rollup_function *fresh =
		memcpy(rollup->scratch.items, items + n_sorted, n_fresh * sizeof(*fresh));
	qsort(fresh, n_fresh, sizeof(*fresh), compare_ids);
	for (size_t at = group->functions.n; n_fresh > 0;)
		items[--at] = n_sorted > 0 && items[n_sorted - 1].id > fresh[n_fresh - 1].id
				      ? items[--n_sorted]
				      : fresh[--n_fresh];
	return 0;
}

int rollup_add(struct rollup *rollup, const struct profile_row *profile_row,
	       struct profile_stack *const *stacks, size_t n, const uint64_t *ids,
	       size_t n_functions)
{
	_cleanup_free_ struct slot *slots = calloc(n_functions + 1, sizeof(*slots));
	struct rollup_group *group = group_for(rollup, &profile_row->owner);

	if (!slots || !group)
		return -ENOMEM;
	group->since = MIN(group->since, profile_row->since);
	group->until = MAX(group->until, profile_row->until);

	size_t n_sorted = group->functions.n;
	for (size_t i = 0; i < n; i++)
		if (add_stack(group, n_sorted, stacks[i], (uint32_t)i + 1, ids, slots) < 0)
			return -ENOMEM;
	return restore_order(rollup, group, n_sorted);
}
