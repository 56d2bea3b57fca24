/* Cuts, flipped bits, missing segments, and a disk that fails. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/io.h"
#include "log-fixture.h"
#include "log/directory.h"
#include "log/format.h"

#define BLOCKS_MAX 16

/* Where the blocks of a segment end, and how many events had been written by then. */
struct layout {
	uint64_t ends[BLOCKS_MAX];
	size_t events[BLOCKS_MAX];
	size_t n;
};

static void write_small(struct test_log *log, uint64_t n)
{
	_cleanup_(file_unrefp) struct file *file =
		pool_file(log->mock.pool, "/lib", 4, (struct file_id){ 8, 1, 5 });
	struct mock_daemon *mock = &log->mock;
	int r = 0;

	if (!model_process(&mock->model, 7)) {
		r |= mock_daemon_write(mock, &(struct event){ mock->time, 7, 7, EVENT_FORK,
							      .fork.kind = FORK_FOUND });
		r |= mock_daemon_write(mock, &(struct event){ mock->time, 7, 7, EVENT_SNAPSHOT,
							      .snapshot_exact = true });
	}
	for (uint64_t i = 0; i < n; i++) {
		uint64_t start = log->written.n * 8192;
		struct frame frames[] = { { file, start }, { file, 1 } };
		_cleanup_(stack_unrefp) struct stack *stack =
			pool_stack(mock->pool, frames, ARRAY_SIZE(frames), false);

		r |= mock_daemon_write(
			mock, &(struct event){ mock->time + MSEC, 7, 7, EVENT_MAP,
					       .map = { start, start + 4096, 0, file, stack } });
	}
	r |= log_writer_flush(mock->writer, ++mock->time);
	if (r != 0)
		ck_abort_msg("cannot write");
}

static struct layout write_segment(struct test_log *log, uint64_t sequence, size_t blocks)
{
	struct layout layout = { .n = blocks };

	for (size_t i = 0; i < blocks; i++) {
		write_small(log, 3);
		layout.ends[i] = file_size(test_log_segment(log, sequence));
		layout.events[i] = log->written.n;
	}
	return layout;
}

static size_t events_before(const struct layout *layout, uint64_t offset, size_t otherwise)
{
	for (size_t i = layout->n; i-- > 0;)
		if (layout->ends[i] <= offset)
			return layout->events[i];
	return otherwise;
}

static size_t count_maps(const transcript *lines, size_t from, size_t to)
{
	size_t n = 0;

	for (size_t i = from; i < to; i++)
		n += lines->items[i].item == LOG_EVENT && lines->items[i].event.type == EVENT_MAP;
	return n;
}

/* Each written map is either read with its own range, or lies in a gap. Returns how many do. */
static size_t count_lost_maps(const transcript *read, const transcript *written)
{
	size_t lost = 0;

	for (size_t i = 0; i < written->n; i++) {
		const struct event *map = &written->items[i].event;
		bool found = map->type != EVENT_MAP, covered = false;

		for (size_t j = 0; j < read->n && !found; j++) {
			const struct line *line = &read->items[j];

			found = line->item == LOG_EVENT && line->event.type == EVENT_MAP &&
				line->event.time == map->time &&
				line->event.map.start == map->map.start;
			if (found && !strstr(line->text, "[unknown]"))
				ck_assert_str_eq(line->text, written->items[i].text);
			covered |= line->event.type == EVENT_GAP &&
				   line->event.gap.since <= map->time &&
				   map->time <= line->event.gap.until;
		}
		if (!found && !covered)
			ck_abort_msg("lost outside any gap: %s", written->items[i].text);
		lost += !found;
	}
	ck_assert_uint_eq(count_maps(read, 0, read->n) + lost, count_maps(written, 0, written->n));
	return lost;
}

START_TEST(a_cut_at_the_end_keeps_every_whole_block)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	struct layout layout = write_segment(&log, 1, 4);
	test_log_rotate(&log);

	const char *path = test_log_segment(&log, 1);
	for (uint64_t cut = file_size(path); cut-- > SEGMENT_HEADER_SIZE;) {
		ck_assert_int_eq(truncate(path, (off_t)cut), 0);
		_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
		struct log_summary summary = verify_log(log.dir);

		assert_events_are(&reader.lines, &log.written, events_before(&layout, cut, 0));
		ck_assert(summary.damaged == 0 && summary.open_ended);
	}
	for (uint64_t cut = SEGMENT_HEADER_SIZE; cut-- > 0;) {
		struct log_reader *reader;
		struct mmapd_error err;

		ck_assert_int_eq(truncate(path, (off_t)cut), 0);
		ck_assert_int_eq(log_reader_open(log.dir, log.mock.pool, &reader, &err), -ENODATA);
		ck_assert_ptr_nonnull(strstr(err.message, "cut short"));
	}
}
END_TEST

START_TEST(a_cut_before_the_end_is_damage)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	size_t before = write_segment(&log, 1, 1).events[0];
	test_log_rotate(&log);
	struct layout layout = write_segment(&log, 2, 3);
	test_log_rotate(&log);
	write_segment(&log, 3, 1);

	const char *path = test_log_segment(&log, 2);
	for (uint64_t cut = file_size(path); cut-- > 0;) {
		ck_assert_int_eq(truncate(path, (off_t)cut), 0);
		_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
		size_t kept = events_before(&layout, cut, before);

		ck_assert_uint_eq(count_lost_maps(&reader.lines, &log.written),
				  count_maps(&log.written, kept, layout.events[2]));
		ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_DAMAGE), 1);
		ck_assert_uint_eq(verify_log(log.dir).damaged, 1);
		assert_same_model(&reader.model, &log.mock.model);
	}
}
END_TEST

START_TEST(any_flipped_bit_is_reported_and_costs_one_block_at_most)
{
	_cleanup_(test_log_done) struct test_log log;
	uint64_t random = 1;

	test_log_start(&log, NO_LIMITS);
	for (uint64_t sequence = 1; sequence <= 2; sequence++) {
		write_segment(&log, sequence, 2);
		test_log_rotate(&log);
	}
	const char *path = test_log_segment(&log, (uint64_t)_i);
	for (uint64_t byte = 0; byte < file_size(path); byte++) {
		uint64_t bit = 8 * byte + random_below(&random, 8);

		flip_bit(path, bit);
		_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
		ck_assert_msg(verify_log(log.dir).damaged == 1, "byte %zu", (size_t)byte);
		ck_assert_uint_le(count_lost_maps(&reader.lines, &log.written), 3);
		ck_assert_uint_eq(model_wall_time(&reader.model, SYNTHETIC_MONOTONIC),
				  SYNTHETIC_WALL);
		if (_i == 1 || model_is_certain(&reader.model, model_process(&reader.model, 7)))
			assert_same_model(&reader.model, &log.mock.model);
		flip_bit(path, bit);
	}
}
END_TEST

START_TEST(names_from_a_lost_block_are_unknown)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	write_small(&log, 0);
	struct layout layout = write_segment(&log, 1, 2);
	flip_bit(test_log_segment(&log, 1), 8 * layout.ends[0] - 1);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	const struct process *process = model_process(&reader.model, 7);
	ck_assert_uint_eq(process->memory->space.n_mappings, 3);
	ck_assert(!model_is_certain(&reader.model, process));
	SPACE_FOREACH(&process->memory->space, mapping)
		ck_assert(file_is_named(mapping->file, "[unknown]") && mapping->stack->truncated);
}
END_TEST

static bool is_right_or_unknown(const struct stack *read, const struct stack *written)
{
	bool right =
		read->depth == written->depth || (read->truncated && read->depth < written->depth);

	for (size_t i = 0; right && i < read->depth; i++)
		right = file_is_named(read->frames[i].file, "[unknown]") ||
			read->frames[i].address == written->frames[i].address;
	return right;
}

START_TEST(no_lost_block_makes_a_later_stack_wrong)
{
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(test_reader_done) struct test_reader reader;
	struct stack *stacks[500];
	const struct event *event;
	uint64_t random = (uint64_t)_i, victim = 0;
	size_t unharmed = 0;

	test_log_start(&log, NO_LIMITS);
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		struct frame frames[5];

		for (size_t j = 0; j < ARRAY_SIZE(frames); j++)
			frames[j] = (struct frame){ NULL, random_below(&random, 2 + i / 10),
						    FRAME_ANONYMOUS };
		stacks[i] = pool_stack(log.mock.pool, frames, 1 + i % ARRAY_SIZE(frames), false);
		mock_daemon_write(&log.mock, &(struct event){ log.mock.time, .type = EVENT_SAMPLE,
							      .sample = { stacks[i], i } });
		if (i % 50 == 49)
			test_log_flush(&log);
		if (i == 50 * (size_t)_i + 49)
			victim = file_size(test_log_segment(&log, 1));
	}
	flip_bit(test_log_segment(&log, 1), 8 * victim - 1);

	test_reader_open(&reader, log.dir);
	for (int r; (r = log_reader_next(reader.reader, &event, NULL)) > 0;) {
		if (r != LOG_EVENT || event->type != EVENT_SAMPLE)
			continue;
		ck_assert(is_right_or_unknown(event->sample.stack, stacks[event->sample.weight]));
		unharmed += !event->sample.stack->frames[0].file;
	}
	ck_assert_uint_gt(unharmed, 50 * (size_t)_i);
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++)
		stack_unref(stacks[i]);
}
END_TEST

START_TEST(an_epoch_with_a_damaged_checkpoint_is_read_with_a_gap)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	write_small(&log, 3);
	test_log_rotate(&log);
	ck_assert_int_eq(unlink(test_log_segment(&log, 1)), 0);
	write_small(&log, 3);
	flip_bit(test_log_segment(&log, 2), 8 * (SEGMENT_HEADER_SIZE + (_i ? 100 : 20)));

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	struct log_time since, until;
	ck_assert_int_eq(log_reader_span(reader.reader, &since, &until, NULL), 0);
	ck_assert_uint_eq(until.monotonic, log.mock.time);
	ck_assert_int_eq(reader.lines.items[0].item, LOG_CHECKPOINT);
	ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_DAMAGE), 1);
	ck_assert_uint_eq(count_maps(&reader.lines, 0, reader.lines.n), 3);
	ck_assert_uint_eq(model_wall_time(&reader.model, SYNTHETIC_MONOTONIC), SYNTHETIC_WALL);
}
END_TEST

START_TEST(the_epoch_before_stands_in_for_a_damaged_checkpoint)
{
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(test_reader_done) struct test_reader reader;
	const struct log_position second = { 2, SEGMENT_HEADER_SIZE };

	test_log_start(&log, NO_LIMITS);
	write_small(&log, 3);
	test_log_rotate(&log);
	transcript_done(&log.written);
	write_small(&log, 3);
	flip_bit(test_log_segment(&log, 2), 8 * (second.offset + 100));

	test_reader_open(&reader, log.dir);
	ck_assert_int_eq(log_reader_seek(reader.reader, second, NULL), 0);
	test_reader_read(&reader, 5);
	ck_assert_uint_eq(log_reader_epoch(reader.reader).segment, 2);
	test_reader_read(&reader, SIZE_MAX);
	assert_events_are(&reader.lines, &log.written, log.written.n);
	assert_same_model(&reader.model, &log.mock.model);
}
END_TEST

START_TEST(a_missing_segment_is_damage_unless_it_is_the_oldest)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	for (uint64_t sequence = 1; sequence <= 3; sequence++) {
		write_segment(&log, sequence, 2);
		test_log_rotate(&log);
	}
	ck_assert_int_eq(unlink(test_log_segment(&log, 2)), 0);
	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	ck_assert_uint_eq(count_lost_maps(&reader.lines, &log.written), 6);
	ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_DAMAGE), 1);
	assert_same_model(&reader.model, &log.mock.model);
	ck_assert_uint_eq(verify_log(log.dir).damaged, 1);

	ck_assert_int_eq(unlink(test_log_segment(&log, 1)), 0);
	ck_assert_uint_eq(verify_log(log.dir).damaged, 0);
}
END_TEST

START_TEST(a_slow_reader_is_told_what_was_vacuumed)
{
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(test_reader_done) struct test_reader reader;

	test_log_start(&log, (struct log_limits){ .max_size = 16 * KIB });
	write_small(&log, 3);
	test_reader_open(&reader, log.dir);
	test_reader_read(&reader, 3);
	struct log_position first = log_reader_epoch(reader.reader);
	while (file_size(test_log_segment(&log, 1)) || file_size(test_log_segment(&log, 2)))
		write_small(&log, 1);

	test_reader_read(&reader, SIZE_MAX);
	ck_assert_uint_gt(count_lost_maps(&reader.lines, &log.written), 0);
	ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_VACUUMED), 1);
	assert_same_model(&reader.model, &log.mock.model);

	transcript_done(&reader.lines);
	ck_assert_int_eq(log_reader_seek(reader.reader, first, NULL), 0);
	test_reader_read(&reader, SIZE_MAX);
	ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_VACUUMED), 1);
	assert_same_model(&reader.model, &log.mock.model);
}
END_TEST

enum mishap {
	TORN,
	ZEROED,
	GARBLED,
	MISHAP_COUNT,
};

/* A kill tears the last write. After a power cut, any unsynced part may be anything. */
START_TEST(the_log_goes_on_after_lost_or_garbled_writes)
{
	uint64_t random = (uint64_t)_i;

	for (unsigned round = 0; round < 10; round++) {
		_cleanup_(test_log_done) struct test_log log;
		_cleanup_(buffer_done) struct buffer bytes = { 0 };

		test_log_start(&log, NO_LIMITS);
		struct layout layout = write_segment(&log, 1, 6);
		const char *path = test_log_segment(&log, 1);
		ck_assert_int_eq(read_file_at(AT_FDCWD, path, MIB, &bytes), 0);
		size_t from =
			layout.ends[0] + random_below(&random, bytes.size - layout.ends[0] - 8);
		for (size_t i = from; i < MIN(from + 200, bytes.size); i++)
			bytes.data[i] = _i == GARBLED ? (uint8_t)random_below(&random, 256) : 0;
		write_file(path, bytes.data, _i == TORN ? from : bytes.size);

		uint64_t now = log.mock.time + SECOND;
		test_log_reopen(&log, NO_LIMITS);
		struct event restart = { now, .type = EVENT_GAP,
					 .gap = { log.mock.time, now, 0, GAP_RESTART } };
		ck_assert_int_eq(mock_daemon_write(&log.mock, &restart), 0);
		write_small(&log, 3);

		_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
		ck_assert_uint_le(count_lost_maps(&reader.lines, &log.written),
				  layout.events[5] - events_before(&layout, from, 0));
		ck_assert_uint_eq(verify_log(log.dir).damaged > 0, _i != TORN);
		assert_same_model(&reader.model, &log.mock.model);
	}
}
END_TEST

START_TEST(a_restart_that_can_continue_nothing_is_still_a_gap)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	struct layout layout = write_segment(&log, 1, 2);
	flip_bit(test_log_segment(&log, 1), 8 * layout.ends[0] - 1);
	test_log_reopen(&log, NO_LIMITS);
	ck_assert_uint_eq(log.mock.time, 0);
	ck_assert_int_eq(
		mock_daemon_begin(&log.mock, 1, SYNTHETIC_MONOTONIC + HOUR, SYNTHETIC_WALL + HOUR),
		0);
	write_small(&log, 3);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_RESTART), 1);
	assert_same_model(&reader.model, &log.mock.model);
}
END_TEST

static void write_within(struct test_log *log, rlim_t file_size_limit)
{
	struct rlimit before;

	getrlimit(RLIMIT_FSIZE, &before);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ file_size_limit, before.rlim_max });
	write_small(log, 3);
	setrlimit(RLIMIT_FSIZE, &before);
}

START_TEST(a_failing_disk_costs_a_gap_and_nothing_after_it)
{
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(test_reader_done) struct test_reader reader;

	test_log_start(&log, NO_LIMITS);
	uint64_t size = write_segment(&log, 1, 1).ends[0];
	test_reader_open(&reader, log.dir);
	write_within(&log, size + 25 * (uint64_t)_i);
	ck_assert_int_eq(log_writer_stats(log.mock.writer).write_error, EFBIG);
	test_reader_read(&reader, SIZE_MAX);

	log.mock.time += 2 * SECOND;
	write_within(&log, 50);
	ck_assert_uint_eq(verify_log(log.dir).segments, 1);
	ck_assert_uint_eq(file_size(test_log_path(&log, SEGMENT_DRAFT)), 0);

	log.mock.time += 2 * SECOND;
	write_segment(&log, 2, 2);
	struct log_writer_stats stats = log_writer_stats(log.mock.writer);
	ck_assert(stats.write_error == 0 && stats.events_dropped == 9);

	test_reader_read(&reader, SIZE_MAX);
	ck_assert_uint_eq(count_lost_maps(&reader.lines, &log.written), 9);
	ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_DISK), 1);
	assert_same_model(&reader.model, &log.mock.model);
	struct log_summary summary = verify_log(log.dir);
	ck_assert(summary.damaged == 0 && summary.gaps == 1 && summary.lost == 9);
}
END_TEST

START_TEST(a_disk_that_fails_from_the_start_is_a_gap_too)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	write_within(&log, 0);
	test_log_rotate(&log);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	ck_assert_uint_eq(transcript_count_gaps(&reader.lines, GAP_DISK), 1);
	ck_assert_uint_eq(reader.lines.items[0].event.gap.lost, log.written.n);
	assert_same_model(&reader.model, &log.mock.model);
}
END_TEST

START_TEST(the_writer_notices_that_its_segment_is_gone)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	write_small(&log, 3);
	const char *path = test_log_segment(&log, 1);
	ck_assert_int_eq(_i ? truncate(path, 0) : unlink(path), 0);
	write_small(&log, 3);
	test_log_rotate(&log);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	assert_same_model(&reader.model, &log.mock.model);
	ck_assert_uint_eq(verify_log(log.dir).damaged, _i);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_cut_at_the_end_keeps_every_whole_block);
	tcase_add_test(tests, a_cut_before_the_end_is_damage);
	tcase_add_loop_test(tests, any_flipped_bit_is_reported_and_costs_one_block_at_most, 1, 3);
	tcase_add_test(tests, names_from_a_lost_block_are_unknown);
	tcase_add_loop_test(tests, no_lost_block_makes_a_later_stack_wrong, 1, 5);
	tcase_add_loop_test(tests, an_epoch_with_a_damaged_checkpoint_is_read_with_a_gap, 0, 2);
	tcase_add_test(tests, the_epoch_before_stands_in_for_a_damaged_checkpoint);
	tcase_add_test(tests, a_missing_segment_is_damage_unless_it_is_the_oldest);
	tcase_add_test(tests, a_slow_reader_is_told_what_was_vacuumed);
	tcase_add_loop_test(tests, the_log_goes_on_after_lost_or_garbled_writes, 0, MISHAP_COUNT);
	tcase_add_test(tests, a_restart_that_can_continue_nothing_is_still_a_gap);
	tcase_add_loop_test(tests, a_failing_disk_costs_a_gap_and_nothing_after_it, 0, 3);
	tcase_add_test(tests, a_disk_that_fails_from_the_start_is_a_gap_too);
	tcase_add_loop_test(tests, the_writer_notices_that_its_segment_is_gone, 0, 2);
}
