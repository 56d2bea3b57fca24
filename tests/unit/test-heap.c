/* The parts of --heap and of the trends that need no kernel. */
#include "answers/outlook.h"
#include "base/clock.h"
#include "heap/cost.h"
#include "heap/prologue.h"
#include "unit.h"

#ifdef __x86_64__
#define CODE(bytes) (const uint8_t *)(bytes), sizeof(bytes) - 1

static long probe_at(const uint8_t *code, size_t size, unsigned n_arguments, bool returns)
{
	size_t offset;

	return prologue_find_emulated(code, size, n_arguments, returns, &offset) ? (long)offset
										 : -1;
}

START_TEST(a_probe_skips_only_what_leaves_the_call_as_it_was)
{
	/* push %r12 */
	ck_assert_int_eq(probe_at(CODE("\x41\x54"), 1, true), 0);
	/* endbr64; test %rdi,%rdi; je */
	ck_assert_int_eq(probe_at(CODE("\xf3\x0f\x1e\xfa\x48\x85\xff\x74\x10"), 1, false), 7);
	/* cmpb $0,x(%rip); add %fs:0,%rax; push %rbp */
	ck_assert_int_eq(
		probe_at(CODE("\x80\x3d\1\2\3\4\0\x64\x48\x03\x04\x25\0\0\0\0\x55"), 3, true), 16);
	/* sub $8,%rsp; call */
	ck_assert_int_eq(probe_at(CODE("\x48\x83\xec\x08\xe8\0\0\0\0"), 1, false), 4);
	ck_assert_int_eq(probe_at(CODE("\x48\x83\xec\x08\xe8\0\0\0\0"), 1, true), -1);
	/* mov %rdi,%rsi; jmp */
	ck_assert_int_eq(probe_at(CODE("\x48\x89\xfe\xeb\x10"), 1, true), 3);
	ck_assert_int_eq(probe_at(CODE("\x48\x89\xfe\xeb\x10"), 2, true), -1);
	/* lea -16(%rdi),%rdi; push %rbp */
	ck_assert_int_eq(probe_at(CODE("\x48\x8d\x7f\xf0\x55"), 1, false), -1);
	/* ret; push %rbp. And a mov whose operand looks like a push, but is cut off. */
	ck_assert_int_eq(probe_at(CODE("\xc3\x55"), 1, false), -1);
	ck_assert_int_eq(probe_at(CODE("\xb8\x55\x55"), 1, false), -1);
}
END_TEST
#endif

/* Returns the second at which it is too much, or 0. */
static unsigned give_up_at(uint64_t probes_per_second, uint64_t cpu_per_second, double limit)
{
	struct heap_cost cost = { 0 };

	for (unsigned second = 1; second < 20; second++) {
		cost.time += probes_per_second;
		if (heap_cost_check(&cost, second * SECOND, second * cpu_per_second, limit))
			return second;
	}
	return 0;
}

START_TEST(only_a_lasting_and_real_cost_stops_the_following)
{
	ck_assert_uint_eq(give_up_at(300 * MSEC, SECOND, 0.25), 5);
	ck_assert_uint_eq(give_up_at(200 * MSEC, SECOND, 0.25), 0);
	ck_assert_uint_eq(give_up_at(300 * MSEC, SECOND, 0), 0);
	ck_assert_uint_eq(give_up_at(10 * MSEC, 12 * MSEC, 0.25), 0);
}
END_TEST

START_TEST(a_trend_sees_through_start_up_spikes_and_silence)
{
	_cleanup_(trend_done) struct trend trend = { 0 };
	uint64_t span;

	for (uint64_t second = 0; second <= 100000; second++)
		ck_assert_int_eq(
			trend_add(&trend, second * SECOND,
				  second < 10 ? second * GIB
					      : 10 * GIB + second * KIB + (second % 997 ? 0 : GIB)),
			0);
	ck_assert_double_eq_tol(trend_rate(&trend, 100000 * SECOND, &span), KIB, 1);
	ck_assert_uint_eq(span, 50000 * SECOND);
	ck_assert_uint_lt(trend.points.n, 200);
	ck_assert_double_eq(trend_rate(&trend, 300000 * SECOND, &span), 0);

	/* One step after a long time is no steady growth. */
	ck_assert_int_eq(trend_add(&trend, 900000 * SECOND, 99 * GIB), 0);
	ck_assert_double_eq(trend_rate(&trend, 900000 * SECOND, &span), 0);
}
END_TEST

START_TEST(a_victim_has_the_rate_at_which_it_got_to_its_limit)
{
	_cleanup_(memory_trends_done) struct memory_trends trends = { 0 };
	struct memory memory = { 0 };
	struct process process = { .limits.cgroup_bytes = 200 * MIB, .memory = &memory };

	for (uint64_t second = 1; second < 40; second++) {
		process.usage.resident_bytes = MIN(second * 25 * MIB, 199 * MIB);
		ck_assert_int_eq(memory_trends_add_usage(&trends, &process, second * SECOND), 0);
	}
	ck_assert_double_eq_tol(memory_trends_rates(&trends, 40 * SECOND, true).resident, 25 * MIB,
				KIB);
	ck_assert_double_eq(memory_trends_rates(&trends, 40 * SECOND, false).resident, 0);
}
END_TEST

void add_tests(TCase *tests)
{
#ifdef __x86_64__
	tcase_add_test(tests, a_probe_skips_only_what_leaves_the_call_as_it_was);
#endif
	tcase_add_test(tests, only_a_lasting_and_real_cost_stops_the_following);
	tcase_add_test(tests, a_trend_sees_through_start_up_spikes_and_silence);
	tcase_add_test(tests, a_victim_has_the_rate_at_which_it_got_to_its_limit);
}
