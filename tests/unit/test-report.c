#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "report/time-sums.h"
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
		ck_assert_int_eq(profile_add_stack(profile,
						   (struct profile_owner){
							   .tag = report_tag(entity, slice, 0) },
						   functions, ARRAY_SIZE(functions), 1, MSEC),
				 0);
	}
}

START_TEST(page_stays_small_and_whole_whatever_the_names)
{
	_cleanup_(report_done) struct report report =
		REPORT_INIT(.since = DAY, .until = 2 * DAY, .n_slices = SLICES);
	_cleanup_(buffer_done) struct buffer page = { 0 };
	char path[] = "/tmp/mmapd-test-XXXXXX";
	_cleanup_close_ int fd = mkstemp(path);
	uint64_t random = 1;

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
	ck_assert_ptr_nonnull(strstr(data, "\"weight\":\"mapped memory\",\"unit\":\"bytes\""));
}
END_TEST

static uint64_t live_at_end_of(const struct time_sums *sums, uint32_t slice)
{
	const struct time_sum *entry;
	uint64_t bytes = 0;

	HASHSET_FOREACH(&sums->set, entry)
		if ((report_tag_first(entry->tag) & ~REPORT_OLDER) <= slice &&
		    report_tag_end(entry->tag) > slice)
			bytes += entry->weight;
	return bytes;
}

START_TEST(merging_slices_keeps_what_is_live_at_the_end_of_each_run)
{
	_cleanup_(time_sums_done) struct time_sums fine = { SLICES }, coarse = { SLICES };
	uint64_t random = 2;

	for (int i = 0; i < 3000; i++) {
		uint32_t first = (uint32_t)random_below(&random, SLICES);
		uint32_t end = first + 1 + (uint32_t)random_below(&random, SLICES - first);
		struct time_sum entry = { report_tag(1, first | (i % 2 ? REPORT_OLDER : 0), end), 1,
					  1 + (uint64_t)i };

		ck_assert_int_eq(time_sums_add(&fine, entry), 0);
		ck_assert_int_eq(time_sums_add(&coarse, entry), 0);
		ck_assert_int_eq(time_sums_limit(&coarse, 300, 1), 0);
	}
	uint32_t run = 1U << coarse.shift;

	ck_assert(run > 1 && hashset_size(&coarse.set) <= 300);
	for (uint32_t end = run; end < SLICES + run; end += run) {
		uint32_t last = MIN(end, SLICES) - 1;

		ck_assert_uint_eq(live_at_end_of(&coarse, last), live_at_end_of(&fine, last));
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, page_stays_small_and_whole_whatever_the_names);
	tcase_add_test(tests, merging_slices_keeps_what_is_live_at_the_end_of_each_run);
}
