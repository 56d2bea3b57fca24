#include <string.h>

#include "base/cleanup.h"
#include "profile/ranking.h"
#include "unit.h"

/* Each letter of @path is a function, leaf first. */
static void add(struct profile *profile, const char *comm, const char *path, uint64_t count,
		uint64_t weight)
{
	uint32_t functions[16];

	for (size_t i = 0; path[i]; i++)
		ck_assert_int_eq(
			profile_add_function(profile, (char[]){ path[i], 0 }, "app", &functions[i]),
			0);
	ck_assert_int_eq(profile_add_stack(profile, (struct profile_owner){ comm }, functions,
					   strlen(path), count, weight),
			 0);
}

static void check_order(struct ranking *ranking, enum ranking_order order, const char *expected)
{
	char names[16] = "";

	ranking_sort(ranking, order);
	for (size_t i = 0; i < ranking->rows.n; i++)
		names[i] = ranking->rows.items[i].function[0];
	ck_assert_str_eq(names, expected);
}

START_TEST(equal_stacks_of_one_owner_are_summed)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	uint32_t elsewhere;

	add(&profile, "one", "am", 1, 10);
	add(&profile, "one", "am", 2, 20);
	add(&profile, "two", "am", 4, 40);
	add(&profile, NULL, "", 8, 80);
	ck_assert_uint_eq(profile.stacks.n, 3);
	ck_assert_uint_eq(profile.stacks.items[0]->count, 3);
	ck_assert_uint_eq(profile.stacks.items[0]->weight, 30);
	ck_assert_uint_eq(profile.count, 15);
	ck_assert_int_eq(profile_add_function(&profile, "a", "lib", &elsewhere), 0);
	ck_assert_uint_eq(elsewhere, 2);
}
END_TEST

START_TEST(recursion_counts_once_in_a_total)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };

	add(&profile, "app", "rrrm", 5, 5);
	add(&profile, "app", "arrm", 7, 7);
	ck_assert_int_eq(profile_rank(&profile, NULL, &ranking), 0);
	check_order(&ranking, RANK_BY_SELF, "arm");
	check_order(&ranking, RANK_BY_TOTAL, "rma");
	ck_assert_uint_eq(ranking.rows.items[0].now.self, 5);
	ck_assert_uint_eq(ranking.rows.items[0].now.total, 12);
}
END_TEST

START_TEST(a_lower_frequency_does_not_make_a_function_cooler)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };

	add(&profile, "app", "a", 100, 100);
	add(&profile, "app", "b", 30, 300);
	ck_assert_int_eq(profile_rank(&profile, NULL, &ranking), 0);
	check_order(&ranking, RANK_BY_SELF, "ba");
}
END_TEST

START_TEST(a_baseline_orders_by_change_in_share)
{
	_cleanup_(profile_done) struct profile before = { 0 }, after = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };

	add(&before, "app", "s", 50, 0);
	add(&before, "app", "g", 40, 0);
	add(&before, "app", "u", 10, 0);
	add(&after, "app", "n", 100, 0);
	add(&after, "app", "u", 400, 0);
	add(&after, "app", "s", 500, 0);
	ck_assert_int_eq(profile_rank(&after, &before, &ranking), 0);
	check_order(&ranking, RANK_BY_SELF, "guns");
	ck_assert_double_eq_tol(ranking_change(&ranking, &ranking.rows.items[0], RANK_BY_SELF),
				-0.4, 1e-9);
}
END_TEST

static struct ranking_row row_with(uint64_t now, uint64_t before)
{
	return (struct ranking_row){ .now = { now, .self_weight = 10 * now },
				     .baseline = { before, .self_weight = 10 * before } };
}

START_TEST(a_change_within_sampling_noise_is_marked)
{
	const struct ranking few = {
		.count = 1, .weight = 10, .baseline_count = 1000, .baseline_weight = 10000
	};
	const struct ranking many = {
		.count = 1000, .weight = 10000, .baseline_count = 1000, .baseline_weight = 10000
	};
	const struct ranking_row single = row_with(1, 0), near = row_with(110, 100),
				 far = row_with(50, 100);

	ck_assert(ranking_change_is_noise(&few, &single, RANK_BY_SELF));
	ck_assert(ranking_weight_change_is_noise(&single, RANK_BY_SELF));
	ck_assert(ranking_change_is_noise(&many, &near, RANK_BY_SELF));
	ck_assert(ranking_weight_change_is_noise(&near, RANK_BY_SELF));
	ck_assert(!ranking_change_is_noise(&many, &far, RANK_BY_SELF));
	ck_assert(!ranking_weight_change_is_noise(&far, RANK_BY_SELF));
	ck_assert_int_eq(ranking_weight_change(&far, RANK_BY_SELF), -500);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_change_within_sampling_noise_is_marked);
	tcase_add_test(tests, equal_stacks_of_one_owner_are_summed);
	tcase_add_test(tests, recursion_counts_once_in_a_total);
	tcase_add_test(tests, a_lower_frequency_does_not_make_a_function_cooler);
	tcase_add_test(tests, a_baseline_orders_by_change_in_share);
}
