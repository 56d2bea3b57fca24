#include "service/budget.h"
#include "unit.h"

/* A daemon with a budget of a tenth of a core, in simulated time. */
struct simulation {
	struct settings wanted;
	struct budget budget;
	struct cpu_times times;
	uint64_t now;
	bool stores_symbols;
	unsigned changes;
};

static struct simulation simulation_at(uint32_t frequency)
{
	return (struct simulation){ .wanted = { .frequency = frequency, .budget_cores = 0.1 } };
}

/* @cost is what each level uses, in cores. */
static void run(struct simulation *each, unsigned seconds, const double cost[BUDGET_POLLING + 1])
{
	for (unsigned i = 0; i < seconds; i++) {
		uint64_t used = (uint64_t)(cost[each->budget.level] * SECOND);

		each->now += SECOND;
		each->times.total += used;
		each->times.on_events += each->stores_symbols ? 0 : used;
		each->changes +=
			budget_update(&each->budget, &each->wanted, each->now, each->times);
	}
}

static const double idle[] = { 0.01, 0.01, 0.01, 0.01 }, storm[] = { 0.5, 0.5, 0.5, 0.5 };

START_TEST(bursts_and_use_below_the_budget_cost_nothing)
{
	struct simulation daemon = simulation_at(99);

	for (int i = 0; i < 10; i++) {
		run(&daemon, 2, storm);
		run(&daemon, 20, idle);
	}
	run(&daemon, 600, (double[]){ 0.099, 0, 0, 0 });
	ck_assert_uint_eq(daemon.changes, 0);
}
END_TEST

START_TEST(samples_go_first_then_tracing_and_all_comes_back)
{
	struct simulation daemon = simulation_at(99);

	daemon.wanted.fault_period = 10;
	run(&daemon, 5, storm);
	struct settings settings = budget_apply(&daemon.wanted, daemon.budget.level);
	ck_assert(settings.frequency == 24 && settings.fault_period == 40);
	ck_assert_int_eq(settings.unmaps, OPTION_UNMAPS_AUTO);

	run(&daemon, 30, storm);
	settings = budget_apply(&daemon.wanted, daemon.budget.level);
	ck_assert(settings.frequency == 6 && settings.unmaps == OPTION_UNMAPS_POLL);

	run(&daemon, 20, idle);
	ck_assert_int_eq(daemon.budget.level, BUDGET_FULL);
	ck_assert_uint_eq(daemon.changes, 6);
}
END_TEST

START_TEST(a_level_that_changes_nothing_is_skipped)
{
	struct simulation daemon = simulation_at(0);

	run(&daemon, 5, storm);
	ck_assert_int_eq(daemon.budget.level, BUDGET_POLLING);
	run(&daemon, 8, idle);
	ck_assert_int_eq(daemon.budget.level, BUDGET_FULL);
	ck_assert_uint_eq(daemon.changes, 2);
}
END_TEST

START_TEST(a_steady_load_stays_within_the_budget_without_flapping)
{
	struct simulation daemon = simulation_at(99);

	run(&daemon, 3600, (double[]){ 0.16, 0.04, 0.01, 0.01 });
	ck_assert_uint_le(daemon.changes, 26);
	ck_assert_uint_le(daemon.times.total, 360 * SECOND);
	ck_assert_int_le(daemon.budget.level, BUDGET_QUARTER);
}
END_TEST

START_TEST(storing_symbols_never_costs_exactness)
{
	struct simulation daemon = simulation_at(99);

	daemon.stores_symbols = true;
	run(&daemon, 100, storm);
	ck_assert_int_eq(daemon.budget.level, BUDGET_SIXTEENTH);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, bursts_and_use_below_the_budget_cost_nothing);
	tcase_add_test(tests, samples_go_first_then_tracing_and_all_comes_back);
	tcase_add_test(tests, a_level_that_changes_nothing_is_skipped);
	tcase_add_test(tests, a_steady_load_stays_within_the_budget_without_flapping);
	tcase_add_test(tests, storing_symbols_never_costs_exactness);
}
