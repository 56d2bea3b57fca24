/* What is written is what is read: across blocks, epochs, segments, restarts and boots. */
#include <fcntl.h>
#include <sys/stat.h>

#include "event/fields.h"
#include "log-fixture.h"
#include "log/directory.h"

/* Mostly near a few values, so that the codec's predictions both hit and narrowly miss. */
static uint64_t wild_number(uint64_t *random)
{
	static const uint64_t bases[] = { 0, 0x400000, 0x7f0000000000, UINT64_C(1) << 63,
					  UINT64_MAX - 0x3ffff };
	uint64_t base = bases[random_below(random, ARRAY_SIZE(bases))];

	if (random_below(random, 8) == 0)
		return random_below(random, UINT64_MAX) >> random_below(random, 64);
	return base + random_below(random, 64) * 4096;
}

static struct text *wild_text(struct pool *pool, uint64_t *random)
{
	static char bytes[TEXT_SIZE_MAX];
	uint64_t seed = random_below(random, 300);
	size_t size = seed == 0 ? sizeof(bytes) : random_below(&seed, 40);

	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)random_below(&seed, 256);
	return pool_text(pool, bytes, size);
}

static struct file *wild_file(struct pool *pool, uint64_t *random)
{
	uint64_t seed = random_below(random, 200);
	char path[] = { '/', (char)seed };
	struct file_id id = { (uint32_t)wild_number(&seed), (uint32_t)wild_number(&seed),
			      wild_number(&seed), wild_number(&seed) };

	return pool_file(pool, path, seed % 3, id);
}

static struct runtime_function *wild_function(struct pool *pool, uint64_t *random)
{
	_cleanup_(text_unrefp) struct text *runtime = wild_text(pool, random);
	_cleanup_(text_unrefp) struct text *name = wild_text(pool, random);
	_cleanup_(text_unrefp) struct text *source = wild_text(pool, random);

	return pool_function(pool, runtime, name, source);
}

static struct stack *wild_stack(struct pool *pool, uint64_t *random)
{
	static struct frame frames[STACK_DEPTH_MAX];
	size_t depth = random_below(random, 2000) ? random_below(random, 6) : STACK_DEPTH_MAX;

	for (size_t i = 0; i < depth; i++) {
		uint64_t seed = random_below(random, 1 + random_below(random, 30));

		frames[i] = (struct frame){ .kind = random_below(&seed, FRAME_KIND_COUNT) };
		if (frames[i].kind == FRAME_SYMBOLIC)
			frames[i].function = wild_function(pool, &seed);
		else if (seed % 3)
			frames[i].file = wild_file(pool, &seed);
		frames[i].address =
			random_below(random, 4) ? wild_number(&seed) : random_below(random, 3);
	}
	struct stack *stack = pool_stack(pool, frames, depth, random_below(random, 2));
	for (size_t i = 0; i < depth; i++) {
		file_unref(frames[i].file);
		function_unref(frames[i].function);
	}
	return stack;
}

static void set_wild_fields(struct event *e, uint64_t *random, struct text *text, struct file *file,
			    struct stack *stack)
{
	FIELD_FOREACH(event_declaration(e->type), field) {
		union field_value value = { wild_number(random) };

		if (field->kind == FIELD_FLAG)
			value.number %= 2;
		else if (field->kind == FIELD_CHOICE)
			value.number %= field->n_choices;
		else if (field->kind == FIELD_TEXT)
			value.text = text;
		else if (field->kind == FIELD_FILE)
			value.file = file;
		else if (field->kind == FIELD_STACK)
			value.stack = stack;
		event_set_field(e, field, value);
	}
}

static void write_wild_event(struct mock_daemon *mock, uint64_t *random)
{
	_cleanup_(text_unrefp) struct text *text = wild_text(mock->pool, random);
	_cleanup_(file_unrefp) struct file *file = wild_file(mock->pool, random);
	_cleanup_(stack_unrefp) struct stack *stack = wild_stack(mock->pool, random);
	uint64_t a = wild_number(random), b = wild_number(random), c = wild_number(random);
	uint64_t end = random_below(random, 8) ? a + (1 + random_below(random, 3)) * 4096 : b;
	uint64_t type = random_below(random, 2 * EVENT_TYPE_COUNT);
	uint8_t byte = (uint8_t)random_below(random, 256);
	bool with = random_below(random, 4);
	struct object object = { { byte }, { byte, 1 }, byte % (BUILD_ID_SIZE_MAX + 1), a };
	struct recording recording = mock->model.recording;
	struct event e = {
		.time = mock->time + (wild_number(random) & 0xffffff),
		.pid = (uint32_t)(with ? 7 + 64 * random_below(random, 2) : wild_number(random)),
		.tid = (uint32_t)wild_number(random),
		.type = (uint8_t)(type < EVENT_TYPE_COUNT ? type : type % 2),
		.synthesized = random_below(random, 2),
	};

	if (e.type == EVENT_MAP)
		e.map = (struct event_map){ a,
					    end,
					    c,
					    with ? file : NULL,
					    byte & 1 ? stack : NULL,
					    byte >> 4,
					    byte % CALL_COUNT,
					    byte & 7 };
	else if (e.type == EVENT_UNMAP)
		e.unmap = (struct event_unmap){ a, end, with ? end - a : b, c, byte % CALL_COUNT };
	else if (e.type == EVENT_MOVE)
		e.move = (struct event_move){ a, end, c, with };
	else if (e.type == EVENT_FORK)
		e.fork = (struct event_fork){ (uint32_t)a, (uint32_t)b, (uint32_t)c,
					      byte % FORK_KIND_COUNT, with ? c : byte * 10 * MSEC };
	else if (e.type == EVENT_EXEC || e.type == EVENT_COMM)
		e.comm = with ? text : NULL;
	else if (e.type == EVENT_EXIT)
		e.exit.kind = byte % EXIT_KIND_COUNT;
	else if (e.type == EVENT_CGROUP)
		e.cgroup = (struct event_cgroup){ text,
						  (uint32_t)a,
						  { text, text, with ? text : NULL } };
	else if (e.type == EVENT_SAMPLE)
		e.sample = (struct event_sample){ stack, a };
	else if (e.type == EVENT_FAULT)
		e.fault =
			(struct event_fault){ with ? stack : NULL, a, b, byte % FAULT_KIND_COUNT };
	else if (e.type == EVENT_USAGE)
		e.usage.resident_bytes = a;
	else if (e.type == EVENT_OBJECT)
		e.object = (struct event_object){ file, &object };
	else if (e.type == EVENT_JIT)
		e.jit = (struct event_jit){ a, end, with ? text : NULL };
	else if (e.type == EVENT_RECORDING)
		e.recording = &recording;
	else if (e.type == EVENT_CLOCK)
		e.clock = (struct event_clock){ model_wall_time(&mock->model, e.time) + byte, b };
	else if (e.type == EVENT_GAP)
		e.gap = (struct event_gap){ a, b, byte, byte % GAP_CAUSE_COUNT, with };
	else
		set_wild_fields(&e, random, text, file, stack);
	recording.fault_period = a;
	recording.no_data = with;
	memset(recording.target, 'x', byte);
	if (mock_daemon_write(mock, &e) < 0)
		ck_abort_msg("cannot write a %s event", event_type_name(e.type));
}

START_TEST(any_event_comes_back_as_it_was)
{
	_cleanup_(test_log_done) struct test_log log;
	uint64_t random = (uint64_t)_i;

	test_log_start(&log, (struct log_limits){ .rotate_size = _i % 2 ? 16 * KIB : 0 });
	for (size_t i = 0; i < 6000; i++) {
		write_wild_event(&log.mock, &random);
		if (random_below(&random, 1000) == 0)
			test_log_flush(&log);
	}
	test_log_rotate(&log);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	assert_events_are(&reader.lines, &log.written, log.written.n);
	ck_assert_uint_eq(transcript_count_items(&reader.lines, LOG_CHECKPOINT), 1);

	struct log_summary cheap, checked = verify_log(log.dir);
	ck_assert_int_eq(log_reader_summary(reader.reader, &cheap, NULL), 0);
	ck_assert(cheap.events == log.written.n && checked.events == log.written.n);
	ck_assert(cheap.gaps == checked.gaps && cheap.lost == checked.lost && cheap.lost > 0);
	ck_assert_uint_eq(cheap.bytes, log_writer_stats(log.mock.writer).bytes);
	ck_assert(checked.damaged == 0 && !checked.open_ended);
}
END_TEST

static void write_anonymous(struct test_log *log, enum event_type type, uint64_t page,
			    uint64_t pages)
{
	struct event event = {
		.time = log->mock.time + 1000, .pid = 9, .tid = 9, .type = (uint8_t)type
	};

	if (type == EVENT_MAP)
		event.map =
			(struct event_map){ page << 12, (page + pages) << 12, .call = CALL_MMAP };
	else
		event.unmap = (struct event_unmap){ page << 12, (page + pages) << 12, pages << 12 };
	if (mock_daemon_write(&log->mock, &event) < 0)
		ck_abort();
}

START_TEST(more_mappings_than_the_codec_remembers)
{
	_cleanup_(test_log_done) struct test_log log;
	uint64_t random = 1;

	test_log_start(&log, NO_LIMITS);
	for (uint64_t i = 0; i < 20000; i++)
		write_anonymous(&log, EVENT_MAP, 4 * i, 3);
	for (uint64_t i = 0; i < 20000; i++)
		write_anonymous(&log, random_below(&random, 3) ? EVENT_UNMAP : EVENT_MAP,
				4 * random_below(&random, 20000) + i % 2, 3 - i % 2);
	test_log_flush(&log);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	assert_events_are(&reader.lines, &log.written, log.written.n);
}
END_TEST

START_TEST(names_beyond_a_scope_are_defined_again)
{
	_cleanup_(test_log_done) struct test_log log;
	static char name[60000];

	test_log_start(&log, NO_LIMITS);
	memset(name, 'x', sizeof(name));
	for (unsigned i = 0; i < 200; i++) {
		name[0] = (char)(i % 100);
		_cleanup_(text_unrefp) struct text *text =
			pool_text(log.mock.pool, name, sizeof(name));
		struct event event = { .time = log.mock.time + 1,
				       .type = EVENT_COMM,
				       .comm = text };

		ck_assert_int_eq(mock_daemon_write(&log.mock, &event), 0);
	}
	name[0] = 0;
	_cleanup_(text_unrefp) struct text *first = pool_text(log.mock.pool, name, sizeof(name));
	ck_assert_uint_eq(first->pooled.references, 1);
	test_log_flush(&log);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	assert_events_are(&reader.lines, &log.written, log.written.n);
}
END_TEST

static size_t list_epochs(struct test_reader *reader, const struct log_epoch **ret)
{
	size_t n = 0;

	ck_assert_int_eq(log_reader_epochs(reader->reader, ret, &n, NULL), 0);
	return n;
}

START_TEST(each_epoch_stands_alone)
{
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(test_reader_done) struct test_reader reader;
	const struct log_epoch *epochs;

	test_log_start(&log, (struct log_limits){ .rotate_size = 4 * KIB });
	test_log_record(&log, 3000);
	test_reader_open(&reader, log.dir);
	size_t n = list_epochs(&reader, &epochs);
	ck_assert_uint_ge(n, 4);
	ck_assert_uint_eq(epochs[0].since.wall, SYNTHETIC_WALL);
	ck_assert_uint_eq(epochs[n - 1].until.monotonic, log.mock.time);

	for (size_t i = n; i-- > 0;) {
		transcript rest = log.written;

		for (; rest.n > 0 && rest.items->event.time < epochs[i].since.monotonic; rest.n--)
			rest.items++;
		transcript_done(&reader.lines);
		ck_assert_int_eq(log_reader_seek(reader.reader, epochs[i].position, NULL), 0);
		test_reader_read(&reader, SIZE_MAX);
		assert_events_are(&reader.lines, &rest, rest.n);
		assert_same_model(&reader.model, &log.mock.model);

		const struct process *server = model_process(&reader.model, SYNTHETIC_PID);
		const struct mapping *last = NULL;
		SPACE_FOREACH(&server->memory->space, mapping)
			last = mapping;
		ck_assert(last && last->file->object && last->file->object->build_id_size == 20);
	}
}
END_TEST

START_TEST(a_long_segment_has_several_epochs)
{
	_cleanup_(test_log_done) struct test_log log;
	const struct log_epoch *epochs;

	test_log_start(&log, NO_LIMITS);
	log.mock.observer.take = NULL;
	test_log_record(&log, 50);
	for (uint64_t i = 0; i < 270000; i++)
		write_anonymous(&log, i % 2 ? EVENT_UNMAP : EVENT_MAP, 1, 1);
	test_log_flush(&log);

	/* Found by the blocks' headers at first, and then by the seal. */
	for (int sealed = 0; sealed < 2; sealed++) {
		_cleanup_(test_reader_done) struct test_reader reader;

		test_reader_open(&reader, log.dir);
		ck_assert_uint_eq(list_epochs(&reader, &epochs), 2);
		ck_assert(log_reader_is_sealed(reader.reader) == sealed);
		ck_assert_uint_eq(epochs[1].position.segment, 1);
		ck_assert_int_eq(log_reader_seek(reader.reader, epochs[1].position, NULL), 0);
		test_reader_read(&reader, SIZE_MAX);
		assert_same_model(&reader.model, &log.mock.model);
		test_log_rotate(&log);
	}
}
END_TEST

START_TEST(a_reader_follows_the_writer)
{
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(test_reader_done) struct test_reader reader;

	test_log_start(&log, NO_LIMITS);
	test_log_flush(&log);
	test_reader_open(&reader, log.dir);
	for (unsigned round = 0; round < 9; round++) {
		if (round % 3 == 0)
			test_log_rotate(&log);
		else if (round % 3 == 1)
			test_log_record(&log, 100);
		else
			test_log_flush(&log);
		test_reader_read(&reader, SIZE_MAX);
		assert_events_are(&reader.lines, &log.written, log.written.n);
		ck_assert_uint_eq(log_reader_reached(reader.reader).wall,
				  model_wall_time(&log.mock.model, log.mock.time));
	}
	ck_assert_uint_eq(transcript_count_items(&reader.lines, LOG_CHECKPOINT), 1);
}
END_TEST

START_TEST(a_restart_continues_the_model)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, NO_LIMITS);
	test_log_record(&log, 500);
	if (_i)
		test_log_rotate(&log);
	uint64_t until = log.mock.time;
	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);

	test_log_reopen(&log, NO_LIMITS);
	ck_assert_uint_eq(log.mock.time, until);
	assert_same_model(&log.mock.model, &reader.model);
	ck_assert_int_eq(mock_daemon_begin(&log.mock, 1, until + HOUR, SYNTHETIC_WALL + DAY), 0);
	test_log_record(&log, 100);

	test_reader_read(&reader, SIZE_MAX);
	assert_events_are(&reader.lines, &log.written, log.written.n);
	ck_assert_uint_eq(transcript_count_items(&reader.lines, LOG_CHECKPOINT), 1);
	ck_assert_uint_eq(verify_log(log.dir).damaged, 0);
}
END_TEST

START_TEST(a_boot_or_a_clock_step_begins_an_epoch)
{
	_cleanup_(test_log_done) struct test_log log;
	const struct log_epoch *epochs;

	test_log_start(&log, NO_LIMITS);
	test_log_record(&log, 100);
	test_log_reopen(&log, NO_LIMITS);
	ck_assert_int_eq(mock_daemon_begin(&log.mock, 2, SECOND, SYNTHETIC_WALL + DAY), 0);
	struct event step = { .time = 3 * SECOND,
			      .type = EVENT_CLOCK,
			      .clock = { SYNTHETIC_WALL + HOUR, 3 * SECOND } };
	ck_assert_int_eq(mock_daemon_write(&log.mock, &step), 0);
	test_log_record(&log, 100);

	_cleanup_(test_reader_done) struct test_reader reader = read_log(log.dir);
	assert_events_are(&reader.lines, &log.written, log.written.n);
	ck_assert_uint_eq(transcript_count_items(&reader.lines, LOG_CHECKPOINT), 1);
	ck_assert_uint_eq(list_epochs(&reader, &epochs), 3);
	ck_assert(epochs[0].since.boot[0] == 1 && epochs[1].since.boot[0] == 2);
	ck_assert_uint_eq(epochs[1].since.monotonic, SECOND);
	ck_assert_uint_eq(epochs[1].since.wall, SYNTHETIC_WALL + DAY);
	ck_assert_uint_eq(epochs[1].until.wall, SYNTHETIC_WALL + DAY + 2 * SECOND);
	ck_assert_uint_eq(epochs[2].since.wall, SYNTHETIC_WALL + HOUR + 1);
}
END_TEST

static void write_gap(struct test_log *log, uint64_t since, uint64_t minutes)
{
	uint64_t time = SYNTHETIC_MONOTONIC + minutes * MINUTE;
	struct event gap = { time, .type = EVENT_GAP,
			     .gap = { SYNTHETIC_MONOTONIC + since * MINUTE, time } };

	ck_assert_int_eq(mock_daemon_write(&log->mock, &gap), 0);
	test_log_flush(log);
}

START_TEST(late_gaps_are_found_without_decoding)
{
	/* For each minute, that of the last block with a gap that reaches back to it. */
	static const uint64_t expected[] = { 0, 0, 6, 6, 6, 6, 6, 0, 10, 10, 10, 0 };
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(test_reader_done) struct test_reader reader;

	test_log_start(&log, NO_LIMITS);
	write_gap(&log, 3, 4);
	write_gap(&log, 2, 6);
	write_gap(&log, 7, 7);
	if (_i)
		test_log_rotate(&log);
	write_gap(&log, 8, 10);

	test_reader_open(&reader, log.dir);
	for (size_t minute = 0; minute < ARRAY_SIZE(expected); minute++) {
		struct log_time at = { .monotonic = SYNTHETIC_MONOTONIC + minute * MINUTE };

		ck_assert_uint_eq(log_reader_late_gaps_until(reader.reader, &at), 0);
		memset(at.boot, 1, BOOT_ID_SIZE);
		uint64_t until = log_reader_late_gaps_until(reader.reader, &at);
		ck_assert_uint_eq(saturating_sub(until, SYNTHETIC_MONOTONIC) / MINUTE,
				  expected[minute]);
	}
}
END_TEST

START_TEST(rotates_by_time)
{
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, (struct log_limits){ .rotate_interval = HOUR });
	for (unsigned i = 0; i < 10; i++) {
		log.mock.time += 20 * MINUTE;
		test_log_flush(&log);
	}
	ck_assert_uint_eq(verify_log(log.dir).segments, 4);
}
END_TEST

START_TEST(never_exceeds_its_size_and_spares_other_files)
{
	static const char *const foreign[] = { "notes.txt", "1.mmapd", "0000000001.mmapd.bak" };
	struct log_limits limits = { .rotate_size = MIB, .max_size = 128 * KIB };
	_cleanup_(test_log_done) struct test_log log;
	static char symbols[64 * KIB];

	test_log_start(&log, limits);
	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
		write_file(test_log_path(&log, foreign[i]), "mine", 4);
	write_file(test_log_segment(&log, 1), "mine, despite the name", 22);
	ck_assert_int_eq(mkdir(test_log_path(&log, STORE_DIRECTORY), 0750), 0);
	test_log_reopen(&log, limits);
	ck_assert_int_eq(mock_daemon_begin(&log.mock, 1, SYNTHETIC_MONOTONIC, SYNTHETIC_WALL), 0);

	for (unsigned round = 0; round < 30; round++) {
		test_log_record(&log, 1000);
		if (round == 20) /* The store takes its whole half at once. */
			write_file(test_log_path(&log, STORE_DIRECTORY "/a"), symbols,
				   sizeof(symbols));
		ck_assert_uint_le(verify_log(log.dir).bytes - 22, limits.max_size);
	}
	ck_assert_uint_gt(log_writer_stats(log.mock.writer).bytes, limits.max_size * 3 / 4);

	limits.max_size = 32 * KIB;
	ck_assert_int_eq(unlink(test_log_path(&log, STORE_DIRECTORY "/a")), 0);
	log_writer_set_limits(log.mock.writer, &limits);
	test_log_record(&log, 100);
	ck_assert_uint_le(verify_log(log.dir).bytes, limits.max_size);
	ck_assert_uint_eq(log_writer_stats(log.mock.writer).events_dropped, 0);

	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
		ck_assert_uint_eq(file_size(test_log_path(&log, foreign[i])), 4);
	ck_assert_uint_eq(file_size(test_log_segment(&log, 1)), 22);
}
END_TEST

START_TEST(old_segments_expire)
{
	const struct log_limits limits = { .max_age = DAY };
	struct timespec old = timespec_from_ns(clock_read(CLOCK_REALTIME) - 2 * DAY);
	_cleanup_(test_log_done) struct test_log log;

	test_log_start(&log, limits);
	test_log_rotate(&log);
	test_log_rotate(&log);
	ck_assert_int_eq(
		utimensat(AT_FDCWD, test_log_segment(&log, 1), (struct timespec[]){ old, old }, 0),
		0);
	test_log_reopen(&log, limits);
	test_log_flush(&log);
	ck_assert_uint_eq(file_size(test_log_segment(&log, 1)), 0);
	ck_assert_uint_gt(file_size(test_log_segment(&log, 2)), 0);
}
END_TEST

START_TEST(has_one_writer_and_no_reader_but_its_group)
{
	_cleanup_(test_log_done) struct test_log log;
	_cleanup_(mock_daemon_done) struct mock_daemon second;
	struct mmapd_error err;
	struct stat status;

	umask(0);
	test_log_start(&log, NO_LIMITS);
	test_log_flush(&log);
	ck_assert_int_eq(mock_daemon_open(&second, log.dir, &NO_LIMITS, &err), -EBUSY);
	ck_assert_ptr_nonnull(strstr(err.message, "another mmapd"));
	ck_assert_int_eq(stat(test_log_segment(&log, 1), &status), 0);
	ck_assert_uint_eq(status.st_mode & 07777, 0640);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_event_comes_back_as_it_was, 0, 6);
	tcase_add_test(tests, more_mappings_than_the_codec_remembers);
	tcase_add_test(tests, names_beyond_a_scope_are_defined_again);
	tcase_add_test(tests, each_epoch_stands_alone);
	tcase_add_test(tests, a_long_segment_has_several_epochs);
	tcase_add_test(tests, a_reader_follows_the_writer);
	tcase_add_loop_test(tests, a_restart_continues_the_model, 0, 2);
	tcase_add_test(tests, a_boot_or_a_clock_step_begins_an_epoch);
	tcase_add_loop_test(tests, late_gaps_are_found_without_decoding, 0, 2);
	tcase_add_test(tests, rotates_by_time);
	tcase_add_test(tests, never_exceeds_its_size_and_spares_other_files);
	tcase_add_test(tests, old_segments_expire);
	tcase_add_test(tests, has_one_writer_and_no_reader_but_its_group);
}
