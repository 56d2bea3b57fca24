#include <inttypes.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/format.h"
#include "unit.h"

#define BAD "\xef\xbf\xbd"

static const struct {
	const char *text, *escaped, *json;
	bool is_valid;
} texts[] = {
	{ "", "", "", true },
	{ "a \"b\" \\", "a \"b\" \\", "a \\\"b\\\" \\\\", true },
	{ "\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f", "\\u001b[2J\\u000a\\u007f", true },
	{ "é日😀", "é日😀", "é日😀", true },
	{ "\xc2\x9b", "\\xc2\\x9b", "\\u009b", true },
	{ "\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\\u2028", true },
	{ "\xff", "\\xff", BAD, false },
	{ "\xe6\x97", "\\xe6\\x97", BAD BAD, false },
	{ "\xc0\xaf", "\\xc0\\xaf", BAD BAD, false },
	{ "\xed\xa0\x80", "\\xed\\xa0\\x80", BAD BAD BAD, false },
	{ "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", BAD BAD BAD BAD, false },
};

/* Plain text is taken a word at a time, so each case stands at every place of a word. */
START_TEST(text_is_escaped_wherever_it_stands)
{
	for (size_t i = 0; i < ARRAY_SIZE(texts) * 17; i++) {
		_cleanup_(buffer_done) struct buffer got = { 0 };
		int before = (int)(i / ARRAY_SIZE(texts));
		size_t index = i % ARRAY_SIZE(texts);
		char text[64], expected[160];

		size_t size = (size_t)snprintf(text, sizeof(text), "%*s%s.trailer", before, "",
					       texts[index].text);
		snprintf(expected, sizeof(expected), "%*s%s.trailer\"%*s%s.trailer\"", before, "",
			 texts[index].escaped, before, "", texts[index].json);
		buffer_put_escaped(&got, text, size);
		buffer_put_json(&got, text, size);
		ck_assert_str_eq(buffer_string(&got), expected);
		ck_assert_int_eq(utf8_is_valid(text, size), texts[index].is_valid);

		got.size = 0;
		buffer_put_utf8(&got, text, size);
		ck_assert(utf8_is_valid((const char *)got.data, got.size));
		ck_assert_int_eq(got.size == size, texts[index].is_valid);
	}
	ck_assert(!utf8_is_valid("日", 2));
}
END_TEST

START_TEST(numbers_agree_with_printf)
{
	_cleanup_(buffer_done) struct buffer got = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 5000; i++) {
		uint64_t value = i ? random_below(&seed, UINT64_MAX) >> i % 64 : UINT64_MAX;
		int width = i % 17;
		char expected[80];

		got.size = 0;
		buffer_put_decimal(&got, value);
		buffer_put_padded(&got, value, (unsigned)width, '0');
		buffer_put_hex(&got, value, (unsigned)width);
		snprintf(expected, sizeof(expected), "%" PRIu64 "%0*" PRIu64 "%0*" PRIx64, value,
			 width, value, width, value);
		ck_assert_str_eq(buffer_string(&got), expected);
	}
}
END_TEST

static void assert_formatted(struct formatted got, const char *expected)
{
	ck_assert_str_eq(got.text, expected);
}

START_TEST(sizes_and_spans_are_short)
{
	assert_formatted(format_size(0), "0B");
	assert_formatted(format_size(1023), "1023B");
	assert_formatted(format_size(4096), "4K");
	assert_formatted(format_size(3 * GIB / 2), "1.5G");
	assert_formatted(format_size(200 * MIB + 600 * KIB), "201M");
	assert_formatted(format_size(UINT64_MAX), "16E");
	assert_formatted(format_span(0), "0 ns");
	assert_formatted(format_span(3 * MSEC + 10), "3 ms");
	assert_formatted(format_span(1500 * MSEC), "1.5 s");
	assert_formatted(format_span(2 * HOUR + 5 * MINUTE), "2 h 5 min");
	assert_formatted(format_span(7 * DAY), "7 d");
	assert_formatted(format_utc_time(0), "1970-01-01T00:00:00.000000000Z");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, text_is_escaped_wherever_it_stands);
	tcase_add_test(tests, numbers_agree_with_printf);
	tcase_add_test(tests, sizes_and_spans_are_short);
}
