/* Logs from later and earlier writers of format 2, whose table of event types is not ours. */
#include "log/codec.h"
#include "unit.h"

#define FUTURE_TYPE 60

/* Every kind of field, in members that do not overlap. */
static const struct event_declaration with_definitions = {
	{ FIELD(STACK, map.stack, NULL), FIELD(TEXT, comm, NULL), FIELD(FILE, map.file, NULL),
	  FIELD(ADDRESS, map.end, NULL), FIELD(TIME, map.offset, NULL),
	  FIELD(NUMBER, map.perms, NULL) },
};

static struct pool *pool;
static struct event_encoder encoder;
static struct event_decoder *decoder;
static struct buffer payload;
static struct text *text;
static struct file *file;
static struct stack *stack;

static void set_up(void)
{
	pool = pool_new();
	decoder = decoder_new(pool);
	text = pool_text(pool, "worker", 6);
	file = pool_file(pool, "/lib/a.so", 9, (struct file_id){ 8, 1, 77, 0 });

	_cleanup_(function_unrefp) struct runtime_function *function = pool_jit_function(text);
	_cleanup_(file_unrefp) struct file *other =
		pool_file(pool, "/lib/b.so", 9, (struct file_id){ 8, 1, 78, 0 });
	const struct frame frames[] = { { NULL, 12, FRAME_SYMBOLIC, function },
					{ other, 0x40, FRAME_FILE } };
	stack = pool_stack(pool, frames, ARRAY_SIZE(frames), false);
}

static void tear_down(void)
{
	stack_unref(stack);
	file_unref(file);
	text_unref(text);
	buffer_done(&payload);
	decoder_free(decoder);
	encoder_done(&encoder);
	pool_release(pool);
}

static struct event event_with_definitions(unsigned type)
{
	struct event event = {
		.time = 1000,
		.type = type,
		.map = { .end = 0x7000, .offset = 900, .file = file, .stack = stack, .perms = 200 }
	};

	event.comm = text;
	return event;
}

static void put(struct event event, const struct event_declaration *declaration)
{
	ck_assert_int_eq(encoder_put_declared(&encoder, 0, &event,
					      declaration ?: event_declaration(event.type)),
			 0);
}

static void start_reading(void)
{
	struct block block = { .position = { 1, 40 } };

	ck_assert_int_eq(encoder_end_block(&encoder, &block, &payload), 0);
	ck_assert_int_eq(decoder_start_block(decoder, &block, payload.data), 0);
}

static const struct event *next(enum event_type type)
{
	const struct event *event;

	ck_assert_int_eq(decoder_next(decoder, &event), 1);
	ck_assert_int_eq(event->type, type);
	return event;
}

/* They refer to what an event or a field before them has defined, and then define more. */
static void put_users(void)
{
	_cleanup_(text_unrefp) struct text *fresh = pool_text(pool, "fresh", 5);

	put((struct event){ .time = 2000, .type = EVENT_COMM, .comm = text }, NULL);
	put((struct event){ .type = EVENT_MAP, .map = { 0x1000, 0x2000, 0, file, stack } }, NULL);
	put((struct event){ .type = EVENT_COMM, .comm = fresh }, NULL);
}

static void check_users(void)
{
	const struct event *event = next(EVENT_COMM);

	ck_assert_uint_eq(event->time, 2000);
	ck_assert_ptr_eq(event->comm, text);
	event = next(EVENT_MAP);
	ck_assert_ptr_eq(event->map.file, file);
	ck_assert_ptr_eq(event->map.stack, stack);
	ck_assert_str_eq(next(EVENT_COMM)->comm->bytes, "fresh");
	ck_assert_int_eq(decoder_next(decoder, &event), 0);
}

START_TEST(an_unknown_type_is_skipped_and_its_definitions_are_kept)
{
	put(event_with_definitions(FUTURE_TYPE), &with_definitions);
	put(event_with_definitions(FUTURE_TYPE), &with_definitions);
	put_users();
	start_reading();
	check_users();
}
END_TEST

START_TEST(unknown_fields_are_skipped_and_their_definitions_are_kept)
{
	static const struct event_declaration longer = {
		{ FIELD(TEXT, comm, NULL), FIELD(FILE, map.file, NULL),
		  FIELD(STACK, map.stack, NULL) },
	};
	struct event event = event_with_definitions(EVENT_EXEC);

	put(event, &longer);
	put_users();
	start_reading();
	ck_assert_ptr_eq(next(EVENT_EXEC)->comm, text);
	check_users();
}
END_TEST

START_TEST(a_field_that_the_writer_did_not_have_is_zero)
{
	static const struct event_declaration shorter = { { FIELD(TEXT, cgroup.path, NULL) } };

	put((struct event){ .type = EVENT_CLOCK, .clock = { 5, 6 } }, NULL);
	put((struct event){ .type = EVENT_CGROUP, .cgroup = { text, 9 } }, &shorter);
	put_users();
	start_reading();
	ck_assert_uint_eq(next(EVENT_CLOCK)->clock.boottime, 6);
	const struct event *event = next(EVENT_CGROUP);
	ck_assert_ptr_eq(event->cgroup.path, text);
	ck_assert_uint_eq(event->cgroup.inner_pid, 0);
	check_users();
}
END_TEST

START_TEST(an_unknown_choice_becomes_the_cautious_one)
{
	put((struct event){ .type = EVENT_EXIT, .exit.kind = 200 }, NULL);
	start_reading();
	ck_assert_int_eq(next(EVENT_EXIT)->exit.kind, EXIT_MISSED);
}
END_TEST

START_TEST(a_reader_that_knows_a_type_gets_every_kind_of_field)
{
	_cleanup_(definition_decoder_done) struct definition_decoder defined = { .pool = pool };
	struct cursor columns[COLUMN_COUNT];

	put(event_with_definitions(FUTURE_TYPE), &with_definitions);
	put(event_with_definitions(FUTURE_TYPE), &with_definitions);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		columns[i] =
			cursor_over(encoder.packer.columns[i].data, encoder.packer.columns[i].size);
	definition_decoder_start_block(&defined, columns, false);
	size_t n_fields = cursor_varint(&columns[COLUMN_OTHER]);

	for (size_t i = 0; i < 2; i++) {
		struct event got = { .time = 1000 }, written = event_with_definitions(FUTURE_TYPE);

		definition_decoder_start_event(&defined, columns);
		fields_get(&defined, columns, &with_definitions, n_fields, &got);
		ck_assert_int_eq(defined.error, 0);
		FIELD_FOREACH(&with_definitions, field)
			ck_assert_uint_eq(event_get_field(&got, field).number,
					  event_get_field(&written, field).number);
		ck_assert_ptr_eq(got.map.stack, stack);
		ck_assert_uint_eq(got.map.perms, 200);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, an_unknown_type_is_skipped_and_its_definitions_are_kept);
	tcase_add_test(tests, unknown_fields_are_skipped_and_their_definitions_are_kept);
	tcase_add_test(tests, a_field_that_the_writer_did_not_have_is_zero);
	tcase_add_test(tests, an_unknown_choice_becomes_the_cautious_one);
	tcase_add_test(tests, a_reader_that_knows_a_type_gets_every_kind_of_field);
}
