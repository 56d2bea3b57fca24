#include <stdlib.h>

#include "base/clock.h"
#include "base/format.h"
#include "time/when.h"
#include "unit.h"

/* Sunday, 2026-03-01 14:05:07.5 in Berlin. */
#define NOW (UINT64_C(1772370307) * SECOND + 500 * MSEC)

static const struct {
	const char *text, *utc;
} spellings[] = {
	{ "2026-03-01 14:05:07", "2026-03-01T13:05:07.000000000Z" },
	{ "  2026/3/1   14:05 \r\n", "2026-03-01T13:05:00.000000000Z" },
	{ "2026-07-01", "2026-06-30T22:00:00.000000000Z" },
	{ "26-03-01 14:05:07,25", "2026-03-01T13:05:07.250000000Z" },
	{ "Sun 2026-03-01 14:05:07 CET", "2026-03-01T13:05:07.000000000Z" },
	{ "14:05", "2026-03-01T13:05:00.000000000Z" },
	{ "9:05:01.000000001", "2026-03-01T08:05:01.000000001Z" },
	{ "12:05 AM", "2026-02-28T23:05:00.000000000Z" },
	{ "2:05pm", "2026-03-01T13:05:00.000000000Z" },
	{ "14:05 utc", "2026-03-01T14:05:00.000000000Z" },
	{ "now", "2026-03-01T13:05:07.500000000Z" },
	{ "Today", "2026-02-28T23:00:00.000000000Z" },
	{ "yesterday", "2026-02-27T23:00:00.000000000Z" },
	{ "yesterday 14:05", "2026-02-28T13:05:00.000000000Z" },
	{ "tomorrow UTC", "2026-03-02T00:00:00.000000000Z" },
	{ "-5min", "2026-03-01T13:00:07.500000000Z" },
	{ "now - 5min", "2026-03-01T13:00:07.500000000Z" },
	{ "5 min ago", "2026-03-01T13:00:07.500000000Z" },
	{ "1h 30min AGO", "2026-03-01T11:35:07.500000000Z" },
	{ "+1.5s", "2026-03-01T13:05:09.000000000Z" },
	{ "2 days left", "2026-03-03T13:05:07.500000000Z" },
	{ "-100y", "1970-01-01T00:00:00.000000001Z" },
	{ "2026-03-01T14:05:07.123456789Z", "2026-03-01T14:05:07.123456789Z" },
	{ "2026-03-01t14:05:07-08:00", "2026-03-01T22:05:07.000000000Z" },
	{ "2026-03-01 14:05:07+0530", "2026-03-01T08:35:07.000000000Z" },
	{ "2016-12-31T23:59:60Z", "2017-01-01T00:00:00.000000000Z" },
	{ "2026-03-01 14:05 Asia/Tokyo", "2026-03-01T05:05:00.000000000Z" },
	{ "2026-10-25 02:30 CEST", "2026-10-25T00:30:00.000000000Z" },
	{ "2026-10-25 02:30 CET", "2026-10-25T01:30:00.000000000Z" },
	{ "2026-03-29 03:00", "2026-03-29T01:00:00.000000000Z" },
	{ "Mar 01 14:05:07", "2026-03-01T13:05:07.000000000Z" },
	{ "Dec 31 23:00:00", "2025-12-31T22:00:00.000000000Z" },
	{ "Sun Mar  1 14:05:07 CET 2026", "2026-03-01T13:05:07.000000000Z" },
	{ "Sun, 01 Mar 2026 14:05:07 +0000", "2026-03-01T14:05:07.000000000Z" },
	{ "[Sun Mar  1 14:05:07 2026] app[7]: segfault", "2026-03-01T13:05:07.000000000Z" },
	{ "@1772370307", "2026-03-01T13:05:07.000000000Z" },
	{ "@1772370307.999999999", "2026-03-01T13:05:07.999999999Z" },
	{ "@1772370307.0000000019", "2026-03-01T13:05:07.000000001Z" },
};

static const struct {
	const char *text, *cause;
} refusals[] = {
	{ "", "is not a time" },
	{ "soon", "is not a time" },
	{ "14:5", "is not a time" },
	{ "14:05 15:05", "is not a time" },
	{ "Monday", "is not a time" },
	{ "[8123.4", "is not a time" },
	{ "@", "is not a time" },
	{ "1772370307", "write @1772370307" },
	{ "8123.456789", "or [8123.456789]" },
	{ "@1772370307000", "not milli" },
	{ "5min", "-5min" },
	{ "5M ago", "minutes or months" },
	{ "01/03/2026", "the day or the month" },
	{ "1.3.26 14:05", "the day or the month" },
	{ "2026-02-29", "no such date" },
	{ "2026-13-01", "no such date" },
	{ "24:00", "no such time" },
	{ "Mon 2026-03-01", "is a Sunday" },
	{ "1969-12-31", "between 1970" },
	{ "2026-10-25 02:30", "add CEST for the first time, or CET" },
	{ "2026-03-29 02:30", "skipped it" },
	{ "14:05 IST", "not the local time zone" },
	{ "14:05 Europe/Atlantis", "no time zone" },
};

static void move_to_berlin(void)
{
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
}

START_TEST(every_spelling_means_its_time)
{
	move_to_berlin();
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		struct mmapd_error err = { 0 };
		struct when when;

		ck_assert_msg(when_parse(spellings[i].text, NOW, &when, &err) == 0, "%s",
			      err.message);
		struct formatted utc = format_utc_time(when.ns);
		ck_assert_msg(!when.is_stamp && strcmp(utc.text, spellings[i].utc) == 0, "%s is %s",
			      spellings[i].text, utc.text);
	}
}
END_TEST

START_TEST(a_refusal_names_its_cause)
{
	move_to_berlin();
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		struct mmapd_error err = { 0 };
		struct when when;

		ck_assert_msg(when_parse(refusals[i].text, NOW, &when, &err) == -EINVAL &&
				      strstr(err.message, refusals[i].cause),
			      "'%s': %s", refusals[i].text, err.message);
	}
}
END_TEST

START_TEST(a_stamp_is_exact)
{
	struct when when;

	ck_assert_int_eq(when_parse("[ 8123.456789][ T7] app[7]: segfault", NOW, &when, NULL), 0);
	ck_assert(when.is_stamp);
	ck_assert_uint_eq(when.ns, 8123456789000);
}
END_TEST

START_TEST(what_is_shown_can_be_typed)
{
	uint64_t seed = 1;

	move_to_berlin();
	for (int i = 0; i < 3000; i++) {
		uint64_t wall = NOW + random_below(&seed, 400 * DAY);
		struct mmapd_error err;
		struct when when;

		ck_assert_int_eq(when_parse(format_utc_time(wall).text, NOW, &when, NULL), 0);
		ck_assert_uint_eq(when.ns, wall);
		if (when_parse(format_local_time(wall, 9).text, NOW, &when, &err) == 0)
			ck_assert_uint_eq(when.ns, wall);
		else
			ck_assert_ptr_nonnull(strstr(err.message, "'2026-10-25 02:"));
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, every_spelling_means_its_time);
	tcase_add_test(tests, a_refusal_names_its_cause);
	tcase_add_test(tests, a_stamp_is_exact);
	tcase_add_test(tests, what_is_shown_can_be_typed);
}
