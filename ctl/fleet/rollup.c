#include "fleet/rollup.h"

#include <assert.h>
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

/* What one call of rollup_add() knows. Functions of a profile can share an id, and so their sums.
 */
struct summing {
	struct rollup_group *group;
	size_t n_sorted;
	const uint64_t *ids;
	uint32_t *sums_of;    /* For each of the profile's functions, an index from 1 on. */
	struct idmap fresh;   /* The same by id, for those from @n_sorted on. */
	uint32_t *last_stack; /* For each of the sums, the last that it has counted. */
};

static void summing_done(struct summing *summing)
{
	free(summing->sums_of);
	idmap_done(&summing->fresh);
	free(summing->last_stack);
}

/* Returns an index from 1 on, or 0 when out of memory. */
static size_t find_sums(struct summing *summing, uint64_t id)
{
	struct rollup_group *group = summing->group;
	struct rollup_function fresh = { .id = id };
	struct rollup_function *found =
		summing->n_sorted ? bsearch(&fresh, group->functions.items, summing->n_sorted,
					    sizeof(fresh), compare_ids)
				  : NULL;
	size_t number = found ? (size_t)(found - group->functions.items) + 1
			      : idmap_get_number(&summing->fresh, id);

	if (number)
		return number;
	return array_push(&group->functions, fresh) < 0 ||
			       idmap_put_number(&summing->fresh, id, group->functions.n) < 0
		       ? 0
		       : group->functions.n;
}

static int add_stack(struct summing *summing, const struct profile_stack *stack, uint32_t number)
{
	struct rollup_group *group = summing->group;

	group->samples += stack->count;
	group->cpu += stack->weight;
	for (size_t i = 0; i < stack->depth; i++) {
		uint32_t *index = &summing->sums_of[stack->functions[i]];

		*index = *index ?: (uint32_t)find_sums(summing, summing->ids[stack->functions[i]]);
		if (!*index)
			return -ENOMEM;
		if (summing->last_stack[*index] == number)
			continue;

		assert(group->functions.items);
		struct rollup_function *sums = &group->functions.items[*index - 1];
		summing->last_stack[*index] = number;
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
	struct rollup_group *group = group_for(rollup, &profile_row->owner);
	if (!group)
		return -ENOMEM;

	_cleanup_(summing_done) struct summing summing = {
		.group = group,
		.n_sorted = group->functions.n,
		.ids = ids,
		.sums_of = calloc(n_functions + 1, sizeof(uint32_t)),
		.last_stack = calloc(group->functions.n + n_functions + 1, sizeof(uint32_t)),
	};
	if (!summing.sums_of || !summing.last_stack)
		return -ENOMEM;
	group->since = MIN(group->since, profile_row->since);
	group->until = MAX(group->until, profile_row->until);
	for (size_t i = 0; i < n; i++)
		if (add_stack(&summing, stacks[i], (uint32_t)i + 1) < 0)
			return -ENOMEM;
	return restore_order(rollup, group, summing.n_sorted);
}
