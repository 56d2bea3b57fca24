#include <string.h>

#include "base/clock.h"
#include "base/parse.h"
#include "unit.h"

struct reading {
	const char *text;
	uint64_t value;
};

struct refusal {
	const char *text, *cause;
};

typedef int parser(const char *text, uint64_t *ret, struct mmapd_error *err);

static void check_readings(parser *parse, const struct reading *each)
{
	for (; each->text; each++) {
		struct mmapd_error err = { 0 };
		uint64_t value = 1;

		ck_assert_msg(parse(each->text, &value, &err) == 0, "%s", err.message);
		ck_assert_msg(value == each->value, "\"%s\" gave %ju", each->text,
			      (uintmax_t)value);
	}
}

static void check_refusals(parser *parse, const struct refusal *each)
{
	for (; each->text; each++) {
		struct mmapd_error err = { 0 };
		uint64_t value = 7;

		ck_assert_msg(parse(each->text, &value, &err) < 0, "\"%s\" passed", each->text);
		ck_assert_msg(strstr(err.message, each->cause), "%s", err.message);
		ck_assert_uint_eq(value, 7);
	}
}

START_TEST(sizes_are_read_as_typed)
{
	static const struct reading readings[] = {
		{ "0", 0 },
		{ "4096", 4096 },
		{ "010", 10 },
		{ "512B", 512 },
		{ "64K", 64 * KIB },
		{ " 64 kb\r\n", 64 * KIB },
		{ "1.5G", 1536 * MIB },
		{ ".25m", 256 * KIB },
		{ "10MiB", 10 * MIB },
		{ "2T", 2048 * GIB },
		{ "18446744073709551615", UINT64_MAX },
		{ NULL },
	};
	static const struct refusal refusals[] = {
		{ "", "not a size" },
		{ "K", "not a size" },
		{ "1.5", "not a size" },
		{ "1K5", "not a size" },
		{ "1e3", "not a size" },
		{ "5min", "not a size" },
		{ "-1", "negative" },
		{ "1,5G", "comma" },
		{ "18446744073709551616", "too large" },
		{ "16777216T", "too large" },
		{ NULL },
	};

	check_readings(parse_size, readings);
	check_refusals(parse_size, refusals);
}
END_TEST

START_TEST(spans_are_read_as_typed)
{
	static const struct reading readings[] = {
		{ "500ms", 500 * MSEC },    { "90", 90 * SECOND },
		{ "0.001s", MSEC },	    { "5m", 5 * MINUTE },
		{ "5 MIN", 5 * MINUTE },    { "1.5h", 90 * MINUTE },
		{ "1h30min", 90 * MINUTE }, { " 1 hour 30 minutes ", 90 * MINUTE },
		{ "7D", 7 * DAY },	    { "2 weeks", 14 * DAY },
		{ "3\u00b5s", 3 * USEC },   { NULL },
	};
	static const struct refusal refusals[] = {
		{ "", "not a span" },	       { "1h30", "not a span" },
		{ "5 parsecs", "not a span" }, { "5M", "minutes or months" },
		{ "-5s", "negative" },	       { "300y", "too large" },
		{ "999999d", "too large" },    { NULL },
	};

	check_readings(parse_span, readings);
	check_refusals(parse_span, refusals);
}
END_TEST

static int parse_up_to_100(const char *text, uint64_t *ret, struct mmapd_error *err)
{
	return parse_count(text, 100, ret, err);
}

START_TEST(counts_are_whole_and_bounded)
{
	static const struct reading readings[] = { { "0", 0 }, { " 100 ", 100 }, { NULL } };
	static const struct refusal refusals[] = {
		{ "101", "the most is 100" }, { "1.000", "whole number" },
		{ "1 2", "whole number" },    { "0x10", "whole number" },
		{ "", "whole number" },	      { NULL },
	};

	check_readings(parse_up_to_100, readings);
	check_refusals(parse_up_to_100, refusals);
}
END_TEST

START_TEST(percentages_and_switches_are_read_as_typed)
{
	double fraction;
	bool on;

	ck_assert_int_eq(parse_percent("0.5 %", &fraction, NULL), 0);
	ck_assert_double_eq_tol(fraction, 0.005, 1e-12);
	ck_assert_int_eq(parse_percent("100", &fraction, NULL), 0);
	ck_assert_double_eq(fraction, 1);
	ck_assert_int_eq(parse_percent("100.1", &fraction, NULL), -EINVAL);
	ck_assert_int_eq(parse_percent("1%%", &fraction, NULL), -EINVAL);

	ck_assert(parse_boolean(" YES ", &on, NULL) == 0 && on);
	ck_assert(parse_boolean("Off", &on, NULL) == 0 && !on);
	ck_assert_int_eq(parse_boolean("", &on, NULL), -EINVAL);
	ck_assert_int_eq(parse_boolean("yes no", &on, NULL), -EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, sizes_are_read_as_typed);
	tcase_add_test(tests, spans_are_read_as_typed);
	tcase_add_test(tests, counts_are_whole_and_bounded);
	tcase_add_test(tests, percentages_and_switches_are_read_as_typed);
}
