/* libmmapd as a shared library, held against the model that the log's writer had. */
#include "log-fixture.h"
#include "mmapd.h"

#define STEPS 6

static struct mmapd_log *open_log(const struct test_log *written)
{
	struct mmapd_log *log = NULL;
	struct mmapd_error err = { 0 };

	ck_assert_msg(mmapd_log_open(written->dir, &log, &err) == 0, "%s", err.message);
	return log;
}

static struct mmapd_query busiest_at(uint64_t monotonic)
{
	return (struct mmapd_query){ .size = sizeof(struct mmapd_query),
				     .pid = "1000",
				     .at.monotonic = monotonic };
}

static void assert_maps_are(struct mmapd_log *log, uint64_t time, const struct space *space)
{
	struct mmapd_query query = busiest_at(time);
	const struct mmapd_mapping *got;
	struct mmapd_maps *maps;

	ck_assert_int_eq(mmapd_maps_open(log, &query, &maps, NULL), 0);
	for (struct mapping line = { 0 }; space_next_line(space, line.end, &line);) {
		ck_assert_int_eq(mmapd_maps_next(maps, &got, NULL), 1);
		ck_assert(got->start == line.start && got->end == line.end &&
			  got->offset == line.offset && got->perms == line.perms);
		ck_assert_uint_eq(got->mapped_at - SYNTHETIC_WALL, line.born - SYNTHETIC_MONOTONIC);
		ck_assert_str_eq(got->path, line.file ? line.file->path->bytes : "");
	}
	ck_assert_int_eq(mmapd_maps_next(maps, &got, NULL), 0);
	ck_assert(mmapd_maps_coverage(maps)->certain);
	mmapd_maps_close(maps);
}

static void assert_usage_is(struct mmapd_log *log, uint64_t time, const struct space *space)
{
	struct mmapd_query query = busiest_at(0);
	const struct mmapd_usage_point *point;
	struct mmapd_usage_point last = { 0 };
	struct mmapd_usage *usage;

	query.until.monotonic = time;
	ck_assert_int_eq(mmapd_usage_open(log, &query, &usage, NULL), 0);
	while (mmapd_usage_next(usage, &point, NULL) == 1)
		last = *point;
	ck_assert_uint_eq(last.time.monotonic, time);
	ck_assert_uint_eq(last.mappings, space->n_lines);
	ck_assert_uint_eq(last.mapped_bytes, space_total_bytes(space));
	ck_assert_uint_eq(last.code_bytes, space->bytes[KIND_CODE]);
	ck_assert_uint_eq(mmapd_usage_trend(usage)->max_map_count, 65530);
	ck_assert(mmapd_usage_coverage(usage)->certain);
	mmapd_usage_close(usage);
}

START_TEST(maps_and_usage_are_the_writers_at_every_step)
{
	_cleanup_(test_log_done) struct test_log written;
	struct space spaces[STEPS];
	uint64_t times[STEPS];

	test_log_start(&written, (struct log_limits){ .rotate_size = 16 * KIB });
	for (int i = 0; i < STEPS; i++) {
		test_log_record(&written, 3000);
		times[i] = written.mock.time;
		spaces[i] = space_copy(
			&model_process(&written.mock.model, SYNTHETIC_PID)->memory->space);
	}

	struct mmapd_log *log = open_log(&written);
	for (int i = 0; i < STEPS; i++) {
		assert_maps_are(log, times[i], &spaces[i]);
		assert_usage_is(log, times[i], &spaces[i]);
		space_done(&spaces[i]);
	}
	mmapd_log_close(log);
}
END_TEST

static void assert_resolves(struct mmapd_log *log, const struct mmapd_event *event, uint64_t flags)
{
	struct mmapd_query query = {
		.size = sizeof(query), .pid = event->process, .at = event->time, .flags = flags
	};
	const struct mmapd_occupant *occupant;
	struct mmapd_occupant last = { 0 };
	struct mmapd_resolve *resolve;

	ck_assert_int_eq(mmapd_resolve_open(log, &query, &event->start, 1, &resolve, NULL), 0);
	while (mmapd_resolve_next(resolve, &occupant, NULL) == 1)
		last = *occupant;
	ck_assert(last.mapping && last.certain && mmapd_resolve_coverage(resolve)->certain);
	ck_assert_int_eq(last.mapped, event->type == MMAPD_EVENT_MAP);
	ck_assert_uint_eq(last.unmapped_at, last.mapped ? 0 : event->time.wall);
	ck_assert_uint_eq(last.unmapped_by, last.mapped ? 0 : event->tid);
	mmapd_resolve_close(resolve);
}

START_TEST(events_go_on_as_the_log_grows_and_resolve_agrees_with_them)
{
	_cleanup_(test_log_done) struct test_log written;
	const struct mmapd_event *event;
	struct mmapd_events *events;
	size_t n = 0, changes = 0;

	test_log_start(&written, (struct log_limits){ .rotate_size = 16 * KIB });
	test_log_flush(&written);
	struct mmapd_log *log = open_log(&written);
	ck_assert_int_eq(mmapd_events_open(log, NULL, &events, NULL), 0);
	for (int round = 0; round < 3; round++) {
		test_log_record(&written, 3000);
		while (mmapd_events_next(events, &event, NULL) == 1) {
			ck_assert_uint_lt(n, written.written.n);
			const struct event *original = &written.written.items[n++].event;
			ck_assert(event->time.monotonic == original->time &&
				  event->type == original->type && event->tid == original->tid);
			if (event->type <= MMAPD_EVENT_UNMAP && !event->synthesized &&
			    ++changes % 200 == 0)
				assert_resolves(log, event,
						changes % 400 ? 0 : MMAPD_QUERY_HISTORY);
		}
		ck_assert_uint_eq(n, written.written.n);
	}
	ck_assert_uint_gt(changes, 2000);

	struct mmapd_time since, until;
	ck_assert_int_eq(mmapd_log_span(log, &since, &until, NULL), 0);
	ck_assert(since.wall == SYNTHETIC_WALL && until.monotonic >= written.mock.time);

	/* The writer is open, and by the real clock it is far behind. */
	ck_assert(!mmapd_events_coverage(events)->certain);
	mmapd_events_close(events);
	mock_daemon_done(&written.mock);
	ck_assert_int_eq(mmapd_events_open(log, NULL, &events, NULL), 0);
	mmapd_log_close(log);
	for (const struct mmapd_event *again; mmapd_events_next(events, &again, NULL) > 0;)
		ck_assert(again->certain);
	ck_assert(mmapd_events_coverage(events)->certain);
	mmapd_events_close(events);
}
END_TEST

START_TEST(a_follower_can_start_after_the_end_and_keeps_its_own_strings)
{
	_cleanup_(test_log_done) struct test_log written;
	const struct mmapd_event *event;
	struct mmapd_events *events;
	char comm[] = "server-*";
	size_t n = 0;

	test_log_start(&written, (struct log_limits){ 0 });
	test_log_record(&written, 1000);
	struct mmapd_log *log = open_log(&written);
	struct mmapd_query query = {
		sizeof(query), "1000", comm,
		.since.wall = model_wall_time(&written.mock.model, written.mock.time) + 100 * MSEC
	};

	ck_assert_int_eq(mmapd_events_open(log, &query, &events, NULL), -ERANGE);
	query.flags = MMAPD_QUERY_FOLLOW;
	ck_assert_int_eq(mmapd_events_open(log, &query, &events, NULL), 0);
	comm[0] = 'x';
	ck_assert_int_eq(mmapd_events_next(events, &event, NULL), 0);
	test_log_record(&written, 5000);
	for (; mmapd_events_next(events, &event, NULL) == 1; n++)
		ck_assert(event->pid == SYNTHETIC_PID && event->time.wall >= query.since.wall);
	ck_assert_uint_gt(n, 0);
	mmapd_events_close(events);
	mmapd_log_close(log);
}
END_TEST

static int try_maps(struct mmapd_log *log, const struct mmapd_query *query)
{
	struct mmapd_error err = { 0 };
	struct mmapd_maps *maps = NULL;

	int r = mmapd_maps_open(log, query, &maps, &err);
	ck_assert(r == 0 || (!maps && err.code == -r && *err.message));
	mmapd_maps_close(maps);
	return r;
}

START_TEST(a_query_is_checked_and_may_be_newer)
{
	_cleanup_(test_log_done) struct test_log written;
	struct {
		struct mmapd_query known;
		uint64_t future;
	} newer = { { .size = sizeof(newer), .pid = "1000" } };
	const size_t size = sizeof(struct mmapd_query);

	test_log_start(&written, (struct log_limits){ 0 });
	test_log_record(&written, 1000);
	struct mmapd_log *log = open_log(&written), *none = NULL;

	ck_assert_int_eq(try_maps(log, &newer.known), 0);
	newer.future = 1;
	ck_assert_int_eq(try_maps(log, &newer.known), -EOPNOTSUPP);
	ck_assert_int_eq(try_maps(log, &(struct mmapd_query){ size, "1000", .flags = 1 << 20 }),
			 -EOPNOTSUPP);
	ck_assert_int_eq(try_maps(log, &(struct mmapd_query){ 0, "1000" }), -EINVAL);
	ck_assert_int_eq(try_maps(log, &(struct mmapd_query){ size, "1,2" }), -EINVAL);
	ck_assert_int_eq(try_maps(log, NULL), -EINVAL);
	ck_assert_int_eq(try_maps(log, &(struct mmapd_query){ size, "7" }), -ESRCH);
	ck_assert_int_eq(try_maps(log, &(struct mmapd_query){ size, "1000", .at.wall = 1 }),
			 -ERANGE);
	ck_assert_int_eq(mmapd_log_open(test_log_path(&written, "missing"), &none, NULL), -ENOENT);
	mmapd_log_close(log);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, maps_and_usage_are_the_writers_at_every_step);
	tcase_add_test(tests, events_go_on_as_the_log_grows_and_resolve_agrees_with_them);
	tcase_add_test(tests, a_follower_can_start_after_the_end_and_keeps_its_own_strings);
	tcase_add_test(tests, a_query_is_checked_and_may_be_newer);
}
