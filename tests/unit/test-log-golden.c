/*
 * tests/golden holds a log in the first format, made from synthetic events. It must be read the
 * same for ever: if this fails, mend the reader, and never the log.
 */
#include <fcntl.h>

#include "base/io.h"
#include "log-fixture.h"
#include "log/format.h"
#include "symbols/symbolizer.h"

#define GOLDEN SOURCE_ROOT "/tests/golden"

/* The last segment overflows the codec's holes and slots, which is too long to spell out. */
#define REST_LINES 18000
#define REST_CHECKSUM 0xf94b1f51

START_TEST(the_events_are_as_they_were)
{
	_cleanup_(test_reader_done) struct test_reader reader = read_log(GOLDEN "/v1");
	_cleanup_(buffer_done) struct buffer expected = { 0 };
	uint32_t checksum = 0;
	size_t i = 0;

	ck_assert_int_eq(read_file_at(AT_FDCWD, GOLDEN "/v1.txt", MIB, &expected), 0);
	char *rest = (char *)buffer_string(&expected);
	for (const char *line; (line = strsep(&rest, "\n")) && *line; i++) {
		ck_assert_uint_lt(i, reader.lines.n);
		ck_assert_str_eq(reader.lines.items[i].text, line);
	}
	ck_assert_uint_eq(reader.lines.n - i, REST_LINES);
	for (; i < reader.lines.n; i++)
		checksum = log_checksum(reader.lines.items[i].text,
					strlen(reader.lines.items[i].text), checksum);
	ck_assert_uint_eq(checksum, REST_CHECKSUM);
	ck_assert_uint_eq(verify_log(GOLDEN "/v1").damaged, 0);
}
END_TEST

START_TEST(a_seek_finds_the_mappings_and_the_store_their_names)
{
	_cleanup_(test_reader_done) struct test_reader whole = read_log(GOLDEN "/v1"), reader;
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	const struct log_epoch *epochs;
	struct symbol symbol;
	size_t n;

	test_reader_open(&reader, GOLDEN "/v1");
	ck_assert_int_eq(log_reader_epochs(reader.reader, &epochs, &n, NULL), 0);
	ck_assert_uint_eq(n, 3);
	ck_assert_uint_eq(epochs[0].since.wall, SYNTHETIC_WALL);
	ck_assert_int_eq(log_reader_seek(reader.reader, epochs[2].position, NULL), 0);
	test_reader_read(&reader, SIZE_MAX);
	assert_same_model(&reader.model, &whole.model);

	const struct process *server = model_process(&reader.model, SYNTHETIC_PID);
	struct frame frame = { space_find(&server->memory->space, 0x400000)->file, 0x204 };
	ck_assert_int_eq(symbolizer_open(GOLDEN "/v1", &symbolizer, NULL), 0);
	ck_assert_int_eq(symbolizer_lookup(symbolizer, &frame, &symbol), 0);
	ck_assert_str_eq(symbol.name, "golden_function");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_events_are_as_they_were);
	tcase_add_test(tests, a_seek_finds_the_mappings_and_the_store_their_names);
}
