/* Which name a sample in generated code gets, given when names arrive. */
#include "log-fixture.h"
#include "profile/collector.h"

#define PID 7
#define CODE UINT64_C(0x10000)

static void put(struct test_log *log, struct event event)
{
	event.time = log->mock.time + MSEC;
	event.pid = event.tid = PID;
	ck_assert_int_eq(mock_daemon_write(&log->mock, &event), 0);
}

static void start_process(struct test_log *log)
{
	put(log, (struct event){ .type = EVENT_FORK,
				 .fork = { .kind = FORK_FOUND, .start = log->mock.time } });
}

static void start(struct test_log *log)
{
	test_log_start(log, (struct log_limits){ 0 });
	start_process(log);
}

static void sample(struct test_log *log, uint64_t address, bool truncated)
{
	_cleanup_(stack_unrefp) struct stack *stack = pool_stack(
		log->mock.pool, &(struct frame){ NULL, address, FRAME_ANONYMOUS }, 1, truncated);

	put(log, (struct event){ .type = EVENT_SAMPLE, .sample = { stack, MSEC } });
}

static void name(struct test_log *log, const char *bytes)
{
	_cleanup_(text_unrefp) struct text *text = pool_text(log->mock.pool, bytes, strlen(bytes));

	put(log, (struct event){ .type = EVENT_JIT, .jit = { CODE, CODE + 16, text } });
}

/* @expected has the stacks in the order of their first samples: "leaf root count,". */
static void check_profile(struct test_log *log, const char *expected)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	_cleanup_(collector_freep) struct collector *collector =
		collector_new(PROFILE_CPU, OWNER_THREAD_NAME);
	_cleanup_(profile_done) struct profile profile = { 0 };
	_cleanup_(buffer_done) struct buffer text = { 0 };
	const struct event *event;
	int step;

	test_log_flush(log);
	ck_assert_int_eq(replay_open(log->dir, &(struct selection){ 0 }, &replay, NULL), 0);
	ck_assert_int_eq(symbolizer_open(log->dir, &symbolizer, NULL), 0);
	replay_skip_mappings(replay);
	while ((step = replay_next(replay, &event, NULL)) > 0)
		if (step == REPLAY_EVENT)
			ck_assert_int_eq(collector_take(collector, replay, event, 0), 0);
	ck_assert_int_eq(collector_finish(collector, symbolizer, &profile), 0);
	ck_assert_uint_eq(collector_size(collector), 0);

	for (size_t i = 0; i < profile.stacks.n; i++) {
		const struct profile_stack *stack = profile.stacks.items[i];

		for (size_t level = 0; level < stack->depth; level++)
			buffer_printf(&text, "%s ",
				      profile.functions.items[stack->functions[level]]->name);
		buffer_printf(&text, "%d,", (int)stack->count);
	}
	ck_assert_str_eq(buffer_string(&text), expected);
}

START_TEST(each_sample_has_the_name_of_its_time_or_else_the_next)
{
	_cleanup_(test_log_done) struct test_log log = { 0 };

	start(&log);
	sample(&log, CODE, false);
	sample(&log, CODE + 16, true);
	name(&log, "first");
	sample(&log, CODE + 15, false);
	name(&log, "second");
	sample(&log, CODE, false);
	name(&log, "");
	sample(&log, CODE, false);
	name(&log, "");
	put(&log, (struct event){ .type = EVENT_EXIT });
	name(&log, "at_exit");
	check_profile(&log, "first 2,[anon]+0x10010 [truncated] 1,second 1,at_exit 1,");
}
END_TEST

START_TEST(code_that_is_gone_does_not_take_its_successors_name)
{
	_cleanup_(test_log_done) struct test_log log = { 0 };

	start(&log);
	sample(&log, CODE, false);
	put(&log, (struct event){ .type = EVENT_MAP,
				  .map = { CODE, CODE + 4096, .perms = PERM_EXEC, CALL_MMAP } });
	name(&log, "remapped");
	name(&log, "");
	sample(&log, CODE, false);
	put(&log, (struct event){ .type = EVENT_EXIT });
	start_process(&log);
	name(&log, "of_another_process");
	check_profile(&log, "[anon]+0x10000 2,");
}
END_TEST

/* The recorder writes this when a process has too many names, or its map starts afresh. */
START_TEST(an_event_without_a_name_takes_the_names_away)
{
	_cleanup_(test_log_done) struct test_log log = { 0 };

	start(&log);
	name(&log, "known");
	sample(&log, CODE, false);
	put(&log, (struct event){ .type = EVENT_JIT, .jit = { 0, UINT64_MAX, NULL } });
	sample(&log, CODE, false);
	check_profile(&log, "known 1,[anon]+0x10000 1,");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, an_event_without_a_name_takes_the_names_away);
	tcase_add_test(tests, each_sample_has_the_name_of_its_time_or_else_the_next);
	tcase_add_test(tests, code_that_is_gone_does_not_take_its_successors_name);
}
