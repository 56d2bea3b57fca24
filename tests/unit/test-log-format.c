/*
 * Formats old, new and foreign. tests/golden holds a log in the first format, made from synthetic
 * events. It must be read the same for ever: if this fails, mend the reader, and never the log.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/io.h"
#include "log-fixture.h"
#include "log/codec.h"
#include "symbols/symbolizer.h"

#define GOLDEN SOURCE_ROOT "/tests/golden"

/* The last segment overflows the codec's slots, which is too long to spell out. */
#define REST_LINES 18760
#define REST_CHECKSUM 0x29e827f7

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

START_TEST(the_golden_log_has_every_type_of_its_format)
{
	_cleanup_(test_reader_done) struct test_reader reader = read_log(GOLDEN "/v1");
	uint32_t types = 0;

	for (size_t i = 0; i < reader.lines.n; i++)
		if (reader.lines.items[i].item != LOG_CHECKPOINT)
			types |= 1U << reader.lines.items[i].event.type;
	ck_assert_uint_eq(types, (2U << EVENT_SNAPSHOT) - 1);
}
END_TEST

START_TEST(a_directory_in_format_1_goes_on_in_format_2)
{
	_cleanup_(test_reader_done) struct test_reader old = read_log(GOLDEN "/v1");
	_cleanup_(buffer_done) struct buffer bytes = { 0 };
	_cleanup_(test_log_done) struct test_log log;
	char path[PATH_MAX];

	test_log_start(&log, NO_LIMITS);
	mock_daemon_done(&log.mock);
	for (uint64_t sequence = 1; sequence <= 3; sequence++) {
		snprintf(path, sizeof(path), GOLDEN "/v1/%010" PRIu64 ".mmapd", sequence);
		bytes.size = 0;
		ck_assert_int_eq(read_file_at(AT_FDCWD, path, MIB, &bytes), 0);
		write_file(test_log_segment(&log, sequence), bytes.data, bytes.size);
	}
	transcript_done(&log.written);
	test_log_reopen(&log, NO_LIMITS);
	ck_assert_int_eq(
		mock_daemon_begin(&log.mock, 9, SYNTHETIC_MONOTONIC, SYNTHETIC_WALL + 24 * HOUR),
		0);
	test_log_record(&log, 500);
	test_log_flush(&log);

	_cleanup_(test_reader_done) struct test_reader both = read_log(log.dir);
	ck_assert_uint_gt(both.lines.n, old.lines.n + 500);
	for (size_t i = 0; i < old.lines.n; i++)
		if (strcmp(both.lines.items[i].text, old.lines.items[i].text) != 0)
			ck_abort_msg("line %zu has become %s", i, both.lines.items[i].text);
	for (size_t i = 1; i <= 500; i++)
		ck_assert_str_eq(both.lines.items[both.lines.n - i].text,
				 log.written.items[log.written.n - i].text);
	assert_same_model(&both.model, &log.mock.model);
	ck_assert_uint_eq(verify_log(log.dir).damaged, 0);
}
END_TEST

static void rewrite_header(const char *path, struct segment_header header)
{
	_cleanup_(buffer_done) struct buffer bytes = { 0 };
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CLOEXEC);

	segment_header_put(&bytes, &header);
	ck_assert_int_eq(write_all(fd, bytes.data, bytes.size), 0);
}

START_TEST(foreign_and_newer_formats_are_refused)
{
	const struct segment_header newer[] = { { .version = LOG_VERSION + 1 },
						{ .version = LOG_VERSION, .incompatible = 4 } };
	_cleanup_(test_log_done) struct test_log log;
	struct log_reader *reader;
	struct mmapd_error err;

	test_log_start(&log, NO_LIMITS);
	ck_assert_int_eq(log_reader_open(test_log_path(&log, "none"), NULL, &reader, &err),
			 -ENOENT);
	ck_assert_int_eq(log_reader_open(log.dir, NULL, &reader, &err), -ENODATA);
	test_log_record(&log, 50);
	mock_daemon_done(&log.mock);

	const char *path = test_log_segment(&log, 1);
	rewrite_header(path,
		       (struct segment_header){ LOG_VERSION, .compatible = 4, .sequence = 1 });
	ck_assert_uint_eq(verify_log(log.dir).events, log.written.n);
	for (size_t i = 0; i < ARRAY_SIZE(newer); i++) {
		rewrite_header(path, newer[i]);
		ck_assert_int_eq(log_reader_open(log.dir, NULL, &reader, &err), -EPROTONOSUPPORT);
		ck_assert_ptr_nonnull(strstr(err.message, "upgrade"));
		ck_assert_int_eq(mock_daemon_open(&log.mock, log.dir, &NO_LIMITS, &err),
				 -EPROTONOSUPPORT);
		mock_daemon_done(&log.mock);
	}
	static const char text[] = "This is longer than a header, and nothing like one.";
	write_file(path, text, sizeof(text));
	ck_assert_int_eq(log_reader_open(log.dir, NULL, &reader, &err), -ENODATA);
}
END_TEST

static void append_block(struct buffer *file, uint64_t kind, const void *payload, size_t size,
			 uint64_t events, uint64_t time)
{
	struct block block = { .kind = kind,
			       .size = size,
			       .raw_size = size,
			       .scope = file->size,
			       .since = time,
			       .until = time,
			       .counts.events = events,
			       .checksum = log_checksum(payload, size, 0),
			       .position = { 1, file->size } };

	block_header_put(file, &block);
	buffer_append(file, payload, size);
}

START_TEST(unknown_blocks_and_columns_are_skipped)
{
	/* Each column's distance from the one before and its size; then their contents. */
	static const char payload[] = "\1\4"
				      "\1\2"
				      "\3\2"
				      "\4\2"
				      "\x15\1"
				      "\x63\3"
				      "\0"
				      "\0\0\0\0"
				      "\x3f\x05"
				      "\1\2"
				      "\0\0"
				      "\1"
				      "new";
	_cleanup_(buffer_done) struct buffer file = { 0 };
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	test_log_flush(&log);
	uint64_t time = log.mock.time;
	ck_assert_int_eq(read_file_at(AT_FDCWD, test_log_segment(&log, 1), MIB, &file), 0);
	append_block(&file, 99, "new", 3, 0, time);
	append_block(&file, BLOCK_EVENTS, payload, sizeof(payload) - 1, 2, time);
	write_file(log.path, file.data, file.size);

	struct event known = { .time = time + 3, .type = EVENT_EXIT, .exit.kind = EXIT_MISSED };
	event_send(log.mock.observer, &known);
	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	assert_events_are(&reader.lines, &log.written, log.written.n);
	ck_assert_uint_eq(verify_log(log.dir).damaged, 0);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_events_are_as_they_were);
	tcase_add_test(tests, a_seek_finds_the_mappings_and_the_store_their_names);
	tcase_add_test(tests, the_golden_log_has_every_type_of_its_format);
	tcase_add_test(tests, a_directory_in_format_1_goes_on_in_format_2);
	tcase_add_test(tests, foreign_and_newer_formats_are_refused);
	tcase_add_test(tests, unknown_blocks_and_columns_are_skipped);
}
