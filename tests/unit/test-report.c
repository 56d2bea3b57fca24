#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "report/holding-sums.h"
#include "unit.h"

#define SLICES 100

/* Markup takes six bytes for one on the page. */
static const char *long_name(struct report *report, size_t number)
{
	char markup[600] = { 0 };

	memset(markup, '<', sizeof(markup) - 1);
	return report_keep(report, "%zu</script>%s", number, markup);
}

static void fill_profile(struct report *report, struct profile *profile, uint64_t *random)
{
	uint32_t functions[8], index;

	for (size_t i = 0; i < 1000; i++)
		ck_assert_int_eq(profile_add_function(profile, long_name(report, i), "", &index),
				 0);
	for (size_t i = 0; i < 2500; i++) {
		uint32_t entity = (uint32_t)random_below(random, report->entities.n);
		uint32_t slice = (uint32_t)random_below(random, SLICES);

		for (size_t j = 0; j < ARRAY_SIZE(functions); j++)
			functions[j] = (uint32_t)random_below(random, profile->functions.n);
		ck_assert_int_eq(profile_add_stack(
					 profile,
					 (struct profile_owner){ .tag = report_tag(entity, slice) },
					 functions, ARRAY_SIZE(functions), 1, MSEC),
				 0);
	}
}

START_TEST(page_stays_small_and_whole_whatever_the_names)
{
	_cleanup_(report_done) struct report report = REPORT_INIT();
	_cleanup_(buffer_done) struct buffer page = { 0 };
	char path[] = "/tmp/mmapd-test-XXXXXX";
	_cleanup_close_ int fd = mkstemp(path);
	uint64_t random = 1;

	report_set_window(&report, DAY, 2 * DAY, SLICES);
	for (size_t i = 0; i < REPORT_ENTITIES_MAX; i++) {
		const char *name = long_name(&report, i);

		ck_assert_int_eq(array_push(&report.entities, (struct report_entity){ name, name }),
				 0);
		ck_assert_int_eq(
			array_push(&report.stale, (struct report_stale){ 0, name, name, name }), 0);
	}
	fill_profile(&report, &report.cpu, &random);
	fill_profile(&report, &report.baseline, &random);
	ck_assert_int_eq(report_write(&report, path), 0);
	ck_assert_int_eq(unlink(path), 0);
	ck_assert_int_eq(read_to_end(fd, REPORT_SIZE_MAX, &page), 0);

	const char *data = strstr(buffer_string(&page), "{\"title\":");
	ck_assert_ptr_nonnull(data);
	ck_assert_ptr_eq(strchr(data, '<'), strstr(data, "]}</script>") + 2);
	ck_assert_ptr_nonnull(strstr(data, "\"cut\":1"));
}
END_TEST

/* What the page takes for growth in the slices from @first to before @end. */
static uint64_t grown_within(const struct report *report, uint32_t first, uint32_t end)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < report->holdings.n; i++) {
		const struct report_holding *each = &report->holdings.items[i];

		if (each->from < end && each->until >= end && each->young_from <= first &&
		    each->young_until > first)
			bytes += each->bytes;
	}
	return bytes;
}

static struct report_holding random_holding(uint64_t *random)
{
	struct report_holding holding = { .site = 1 + (uint32_t)random_below(random, 30),
					  .count = 1,
					  .bytes = 1 + random_below(random, MIB) };

	holding.from = (uint16_t)random_below(random, SLICES);
	holding.until = (uint16_t)(holding.from + 1 + random_below(random, SLICES - holding.from));
	holding.young_until = (uint16_t)random_below(random, holding.from + 2U);
	if (holding.young_until && random_below(random, 4) == 0) {
		holding.flags = HOLDING_OPENED;
		holding.young_from = (uint16_t)random_below(random, holding.young_until);
	}
	return holding;
}

START_TEST(merged_holdings_keep_the_growth_in_each_range_of_whole_runs)
{
	static const size_t limits[] = { 2700, 1500, 20 };
	_cleanup_(report_done) struct report fine = REPORT_INIT(), coarse = REPORT_INIT();
	_cleanup_(holding_sums_done) struct holding_sums sums = { SLICES, limits[_i] };
	uint64_t random = 2;

	for (int i = 0; i < 3000; i++) {
		ck_assert_int_eq(array_push(&fine.holdings, random_holding(&random)), 0);
		ck_assert_int_eq(holding_sums_add(&sums, fine.holdings.items[i]), 0);
	}
	ck_assert_int_eq(holding_sums_finish(&sums, &coarse), 0);
	uint32_t run = 1U << coarse.holdings_shift;

	ck_assert(run > 1 && coarse.holdings.n <= limits[_i]);
	ck_assert_int_eq(coarse.notes.n, sums.threshold > 0);
	for (uint32_t first = 0; first < SLICES; first += run)
		for (uint32_t end = first + run; end < SLICES + run; end += run)
			ck_assert_uint_eq(grown_within(&coarse, first, MIN(end, SLICES)),
					  grown_within(&fine, first, MIN(end, SLICES)));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, page_stays_small_and_whole_whatever_the_names);
	tcase_add_loop_test(tests, merged_holdings_keep_the_growth_in_each_range_of_whole_runs, 0,
			    3);
}
