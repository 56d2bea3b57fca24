#include "query/profile.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

void profile_done(struct profile *profile)
{
	char *comm;

	for (size_t i = 0; i < profile->functions.n; i++)
		free(profile->functions.items[i]);
	for (size_t i = 0; i < profile->stacks.n; i++)
		free(profile->stacks.items[i]);
	HASHSET_FOREACH(&profile->comms, comm)
		free(comm);
	free(profile->functions.items);
	free(profile->stacks.items);
	hashset_done(&profile->function_set);
	hashset_done(&profile->stack_set);
	hashset_done(&profile->comms);
	*profile = (struct profile){ 0 };
}

static uint64_t function_hash(const struct profile_function *function)
{
	return hash_bytes(function->name, strlen(function->name),
			  hash_bytes(function->object, strlen(function->object), 0));
}

static bool function_matches(const void *item, const void *key)
{
	const struct profile_function *a = item, *b = key;

	return strcmp(a->name, b->name) == 0 && strcmp(a->object, b->object) == 0;
}

static const struct profile_function *find_function(const struct profile *profile,
						    const struct profile_function *like)
{
	return hashset_find(&profile->function_set, function_hash(like), function_matches, like);
}

int profile_add_function(struct profile *profile, const char *name, const char *object,
			 uint32_t *ret)
{
	const struct profile_function *found =
		find_function(profile, &(struct profile_function){ name, object });
	if (found) {
		*ret = found->index;
		return 0;
	}

	size_t name_size = strlen(name) + 1, object_size = strlen(object) + 1;
	_cleanup_free_ struct profile_function *function =
		malloc(sizeof(*function) + name_size + object_size);
	if (!function || array_reserve(&profile->functions, profile->functions.n + 1) < 0)
		return -ENOMEM;
	char *text = (char *)(function + 1);
	*function = (struct profile_function){
		.name = memcpy(text, name, name_size),
		.object = memcpy(text + name_size, object, object_size),
		.index = (uint32_t)profile->functions.n,
	};
	if (hashset_add(&profile->function_set, function_hash(function), function) < 0)
		return -ENOMEM;
	*ret = function->index;
	profile->functions.items[profile->functions.n++] = take_ptr(&function);
	return 0;
}

static bool string_matches(const void *item, const void *key)
{
	return strcmp(item, key) == 0;
}

static const char *keep_comm(struct profile *profile, const char *comm)
{
	uint64_t hash = hash_bytes(comm, strlen(comm), 0);
	const char *found = hashset_find(&profile->comms, hash, string_matches, comm);
	if (found)
		return found;

	_cleanup_free_ char *copy = strdup(comm);
	return copy && hashset_add(&profile->comms, hash, copy) == 0 ? take_ptr(&copy) : NULL;
}

struct stack_key {
	struct profile_owner owner;
	const uint32_t *functions;
	size_t depth;
};

static bool stack_matches(const void *item, const void *key)
{
	const struct profile_stack *stack = item;
	const struct stack_key *wanted = key;

	return stack->owner.comm == wanted->owner.comm && stack->owner.pid == wanted->owner.pid &&
	       stack->owner.tag == wanted->owner.tag && stack->depth == wanted->depth &&
	       (stack->depth == 0 ||
		memcmp(stack->functions, wanted->functions, stack->depth * sizeof(uint32_t)) == 0);
}

static struct profile_stack *keep_stack(struct profile *profile, const struct stack_key *key)
{
	const uint64_t owner[] = { (uintptr_t)key->owner.comm, key->owner.pid, key->owner.tag };
	size_t size = key->depth * sizeof(uint32_t);
	uint64_t hash = hash_bytes(key->functions, size, hash_bytes(owner, sizeof(owner), 0));

	struct profile_stack *found = hashset_find(&profile->stack_set, hash, stack_matches, key);
	if (found)
		return found;

	_cleanup_free_ struct profile_stack *stack = malloc(sizeof(*stack) + size);
	if (!stack || array_reserve(&profile->stacks, profile->stacks.n + 1) < 0 ||
	    hashset_add(&profile->stack_set, hash, stack) < 0)
		return NULL;
	*stack = (struct profile_stack){ .owner = key->owner, .depth = key->depth };
	if (size > 0)
		memcpy(stack->functions, key->functions, size);
	profile->stacks.items[profile->stacks.n++] = stack;
	return take_ptr(&stack);
}

int profile_add_stack(struct profile *profile, struct profile_owner owner,
		      const uint32_t *functions, size_t depth, uint64_t count, uint64_t weight)
{
	owner.comm = keep_comm(profile, owner.comm ? owner.comm : "");
	if (!owner.comm)
		return -ENOMEM;

	struct profile_stack *stack =
		keep_stack(profile, &(struct stack_key){ owner, functions, depth });
	if (!stack)
		return -ENOMEM;
	stack->count += count;
	stack->weight += weight;
	profile->count += count;
	profile->weight += weight;
	return 0;
}

void ranking_done(struct ranking *ranking)
{
	free(ranking->rows.items);
	*ranking = (struct ranking){ 0 };
}

struct tally {
	struct profile_sums sums;
	const struct profile_stack *last; /* So that recursion counts once. */
};

/* One for each function. */
static struct tally *tally_functions(const struct profile *profile)
{
	struct tally *tallies = calloc(profile->functions.n + 1, sizeof(*tallies));

	for (size_t i = 0; tallies && i < profile->stacks.n; i++) {
		const struct profile_stack *stack = profile->stacks.items[i];

		for (size_t level = 0; level < stack->depth; level++) {
			struct tally *tally = &tallies[stack->functions[level]];

			if (level == 0) {
				tally->sums.self += stack->count;
				tally->sums.self_weight += stack->weight;
			}
			if (tally->last != stack) {
				tally->sums.total += stack->count;
				tally->sums.total_weight += stack->weight;
				tally->last = stack;
			}
		}
	}
	return tallies;
}

static int add_baseline(struct ranking *ranking, const struct profile *profile,
			const struct profile *baseline)
{
	_cleanup_free_ struct tally *tallies = tally_functions(baseline);
	if (!tallies)
		return -ENOMEM;

	ranking->has_baseline = true;
	ranking->baseline_count = baseline->count;
	ranking->baseline_weight = baseline->weight;
	for (size_t i = 0; i < baseline->functions.n; i++) {
		const struct profile_function *function = baseline->functions.items[i];
		const struct profile_function *same = find_function(profile, function);
		struct ranking_row row = { function->name, function->object,
					   .baseline = tallies[i].sums };

		if (same && same->index < ranking->rows.n)
			ranking->rows.items[same->index].baseline = row.baseline;
		else if (array_push(&ranking->rows, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

int profile_rank(const struct profile *profile, const struct profile *baseline, struct ranking *ret)
{
	_cleanup_(ranking_done) struct ranking ranking = {
		.count = profile->count,
		.weight = profile->weight,
	};
	_cleanup_free_ struct tally *tallies = tally_functions(profile);
	if (!tallies)
		return -ENOMEM;

	for (size_t i = 0; i < profile->functions.n; i++) {
		const struct profile_function *function = profile->functions.items[i];
		struct ranking_row row = { function->name, function->object, tallies[i].sums };

		if (array_push(&ranking.rows, row) < 0)
			return -ENOMEM;
	}
	if (baseline && add_baseline(&ranking, profile, baseline) < 0)
		return -ENOMEM;
	*ret = ranking;
	ranking.rows.items = NULL;
	return 0;
}

static uint64_t samples_of(const struct profile_sums *sums, enum ranking_order order)
{
	return order == RANK_BY_SELF ? sums->self : sums->total;
}

double profile_share(const struct profile_sums *sums, enum ranking_order order, uint64_t count,
		     uint64_t weight)
{
	uint64_t own_weight = order == RANK_BY_SELF ? sums->self_weight : sums->total_weight;

	if (weight > 0)
		return (double)own_weight / (double)weight;
	return count > 0 ? (double)samples_of(sums, order) / (double)count : 0;
}

double ranking_change(const struct ranking *ranking, const struct ranking_row *row,
		      enum ranking_order order)
{
	return profile_share(&row->now, order, ranking->count, ranking->weight) -
	       profile_share(&row->baseline, order, ranking->baseline_count,
			     ranking->baseline_weight);
}

struct sorting {
	const struct ranking *ranking;
	enum ranking_order order;
};

static int compare_rows(const void *first, const void *second, void *context)
{
	const struct ranking_row *a = first, *b = second;
	const struct sorting *sorting = context;
	enum ranking_order other = sorting->order == RANK_BY_SELF ? RANK_BY_TOTAL : RANK_BY_SELF;
	const enum ranking_order orders[] = { sorting->order, other };

	/* Without a baseline, the change is the share itself. */
	for (size_t i = 0; i < 2; i++) {
		double x = fabs(ranking_change(sorting->ranking, a, orders[i]));
		double y = fabs(ranking_change(sorting->ranking, b, orders[i]));

		if (x != y)
			return x < y ? 1 : -1;
	}
	int by_name = strcmp(a->function, b->function);
	return by_name ? by_name : strcmp(a->object, b->object);
}

void ranking_sort(struct ranking *ranking, enum ranking_order order)
{
	if (ranking->rows.n > 1)
		qsort_r(ranking->rows.items, ranking->rows.n, sizeof(struct ranking_row),
			compare_rows, &(struct sorting){ ranking, order });
}
