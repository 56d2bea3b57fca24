#include "profile/ranking.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/cleanup.h"

/* Of several hundred functions that have not changed, about one passes this by chance. */
#define NOISE_DEVIATIONS 3.0

void ranking_done(struct ranking *ranking)
{
	free(ranking->rows.items);
	*ranking = (struct ranking){ 0 };
}

struct function_sums {
	struct profile_sums sums;
	const struct profile_stack *last; /* So that recursion counts once. */
};

/* One for each function. */
static struct function_sums *sum_functions(const struct profile *profile)
{
	struct function_sums *sums = calloc(profile->functions.n + 1, sizeof(*sums));

	for (size_t i = 0; sums && i < profile->stacks.n; i++) {
		const struct profile_stack *stack = profile->stacks.items[i];

		for (size_t level = 0; level < stack->depth; level++) {
			struct function_sums *function = &sums[stack->functions[level]];

			if (level == 0) {
				function->sums.self += stack->count;
				function->sums.self_weight += stack->weight;
			}
			if (function->last != stack) {
				function->sums.total += stack->count;
				function->sums.total_weight += stack->weight;
				function->last = stack;
			}
		}
	}
	return sums;
}

static int add_baseline(struct ranking *ranking, const struct profile *profile,
			const struct profile *baseline)
{
	_cleanup_free_ struct function_sums *sums = sum_functions(baseline);
	if (!sums)
		return -ENOMEM;

	assert(baseline->type == profile->type);
	ranking->has_baseline = true;
	ranking->baseline_count = baseline->count;
	ranking->baseline_weight = baseline->weight;
	for (size_t i = 0; i < baseline->functions.n; i++) {
		const struct profile_function *function = baseline->functions.items[i];
		const struct profile_function *same =
			profile_find_successor(profile, baseline, function);
		struct ranking_row row = { function->name, function->object,
					   .baseline = sums[i].sums, .details = function };

		assert(!same || (same->index < ranking->rows.n && ranking->rows.items));
		if (same && ranking->rows.items[same->index].baseline.total_weight == 0)
			ranking->rows.items[same->index].baseline = row.baseline;
		else if (array_push(&ranking->rows, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

int profile_rank(const struct profile *profile, const struct profile *baseline, struct ranking *ret)
{
	_cleanup_(ranking_done) struct ranking ranking = {
		.type = profile->type,
		.count = profile->count,
		.weight = profile->weight,
	};
	_cleanup_free_ struct function_sums *sums = sum_functions(profile);
	if (!sums)
		return -ENOMEM;

	for (size_t i = 0; i < profile->functions.n; i++) {
		const struct profile_function *function = profile->functions.items[i];
		struct ranking_row row = { function->name, function->object, sums[i].sums,
					   .details = function };

		if (array_push(&ranking.rows, row) < 0)
			return -ENOMEM;
	}
	if (baseline && add_baseline(&ranking, profile, baseline) < 0)
		return -ENOMEM;
	*ret = ranking;
	ranking.rows.items = NULL;
	return 0;
}

static uint64_t count_of(const struct profile_sums *sums, enum ranking_order order)
{
	return order == RANK_BY_SELF ? sums->self : sums->total;
}

static uint64_t weight_of(const struct profile_sums *sums, enum ranking_order order)
{
	return order == RANK_BY_SELF ? sums->self_weight : sums->total_weight;
}

double profile_share(const struct profile_sums *sums, enum ranking_order order, uint64_t count,
		     uint64_t weight)
{
	if (weight > 0)
		return (double)weight_of(sums, order) / (double)weight;
	return count > 0 ? (double)count_of(sums, order) / (double)count : 0;
}

double ranking_change(const struct ranking *ranking, const struct ranking_row *row,
		      enum ranking_order order)
{
	return profile_share(&row->now, order, ranking->count, ranking->weight) -
	       profile_share(&row->baseline, order, ranking->baseline_count,
			     ranking->baseline_weight);
}

/* Agresti and Caffo's test, which holds for few samples too: each side gets one hit and one miss.
 */
bool ranking_change_is_noise(const struct ranking *ranking, const struct ranking_row *row,
			     enum ranking_order order)
{
	double n = (double)ranking->count + 2, m = (double)ranking->baseline_count + 2;
	double p =
		(profile_share(&row->now, order, ranking->count, ranking->weight) * (n - 2) + 1) /
		n;
	double q = (profile_share(&row->baseline, order, ranking->baseline_count,
				  ranking->baseline_weight) *
			    (m - 2) +
		    1) /
		   m;

	return (p - q) * (p - q) <
	       NOISE_DEVIATIONS * NOISE_DEVIATIONS * (p * (1 - p) / n + q * (1 - q) / m);
}

int64_t ranking_weight_change(const struct ranking_row *row, enum ranking_order order)
{
	return (int64_t)(weight_of(&row->now, order) - weight_of(&row->baseline, order));
}

/* The number of samples is taken to follow Poisson's distribution. */
static double weight_variance(const struct profile_sums *sums, enum ranking_order order)
{
	double weight = (double)weight_of(sums, order);

	return weight * weight / (double)MAX(count_of(sums, order), 1);
}

bool ranking_weight_change_is_noise(const struct ranking_row *row, enum ranking_order order)
{
	double change = (double)ranking_weight_change(row, order);

	return change * change <=
	       NOISE_DEVIATIONS * NOISE_DEVIATIONS *
		       (weight_variance(&row->now, order) + weight_variance(&row->baseline, order));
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
	int by_name = strcmp(a->function, b->function) ?: strcmp(a->object, b->object);
	if (by_name || !a->details || !b->details)
		return by_name;
	return strcmp(a->details->file, b->details->file) ?: COMPARE(a->details->line, b->details->line) ?: COMPARE(a->details->pid, b->details->pid) ?: COMPARE(a->details->tid, b->details->tid);
}

void ranking_sort(struct ranking *ranking, enum ranking_order order)
{
	if (ranking->rows.n > 1)
		qsort_r(ranking->rows.items, ranking->rows.n, sizeof(struct ranking_row),
			compare_rows, &(struct sorting){ ranking, order });
}
