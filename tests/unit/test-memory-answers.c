#include <string.h>

#include "answers/faults.h"
#include "answers/filename.h"
#include "answers/lifetimes.h"
#include "log-fixture.h"

#define PAGE UINT64_C(4096)
#define PIDS 4
#define FILES 3
#define PAGES 24

static const struct log_limits roomy = { GIB, DAY, 4 * GIB, 3650 * DAY };

static void put(struct test_log *log, struct event event)
{
	event.time = log->mock.time + MSEC;
	event.tid = event.pid;
	ck_assert_int_eq(mock_daemon_write(&log->mock, &event), 0);
}

static void put_fork(struct test_log *log, uint32_t pid, uint32_t parent, enum fork_kind kind)
{
	put(log, (struct event){ .type = EVENT_FORK,
				 .pid = pid,
				 .fork = { parent, parent, parent, kind, log->mock.time } });
}

static struct replay *open_replay(struct test_log *log, const char *pid)
{
	struct replay *replay;
	struct mmapd_error err;

	test_log_rotate(log);
	ck_assert_msg(replay_open(log->dir, &(struct selection){ .pid = pid }, &replay, &err) == 0,
		      "%s", err.message);
	return replay;
}

struct life {
	uint64_t pid, inode, perms, since, until;
	bool has_object;
};

typedef ARRAY(struct life) life_list;

static int collect(void *context, const struct lifetime *lifetime)
{
	return array_push((life_list *)context,
			  (struct life){ lifetime->pid, lifetime->file->id.inode, lifetime->perms,
					 lifetime->since, lifetime->until,
					 lifetime->file->object });
}

static life_list read_lifetimes(struct test_log *log)
{
	life_list found = { 0 };
	_cleanup_(replay_freep) struct replay *replay = open_replay(log, NULL);
	_cleanup_(lifetimes_freep) struct lifetimes *lifetimes = lifetimes_new(collect, &found);
	const struct event *event = NULL;
	int step;

	do {
		step = replay_next(replay, &event, NULL);
		ck_assert_int_ge(step, 0);
		ck_assert_int_eq(lifetimes_take(lifetimes, replay, step, event), 0);
	} while (step != REPLAY_END);
	ck_assert_int_eq(lifetimes_flush(lifetimes), 0);
	ck_assert_int_eq(lifetimes_visit_open(lifetimes, collect, &found), 0);
	return found;
}

static void put_random(struct test_log *log, uint64_t *random, struct file **files)
{
	uint32_t pid = 1 + (uint32_t)random_below(random, PIDS);
	uint32_t other = 1 + (uint32_t)random_below(random, PIDS);
	uint64_t start = PAGE * (1 + random_below(random, PAGES));
	uint64_t end = start + PAGE * (1 + random_below(random, 6)),
		 choice = random_below(random, 30);
	struct event event = { .pid = pid };

	if (!model_process(&log->mock.model, pid)) {
		put_fork(log, pid, other, choice % 2 ? FORK_COPY : FORK_SHARE);
		return;
	}
	if (choice < 14) {
		event.type = EVENT_MAP;
		event.map = (struct event_map){
			.start = start,
			.end = end,
			.file = files[random_below(random, FILES + 1)],
			.perms = PERM_SHARED | (uint8_t)random_below(random, 4),
			.call = choice < 4 ? CALL_MPROTECT : CALL_MMAP,
		};
	} else if (choice < 22) {
		event.type = EVENT_UNMAP;
		event.unmap = (struct event_unmap){ start, end, end - start, .call = CALL_MUNMAP };
	} else if (choice < 28) {
		event.type = EVENT_MOVE;
		event.move =
			(struct event_move){ start, end, end + PAGE * (choice % 3), choice % 2 };
	} else {
		event.type = choice == 28 ? EVENT_EXIT : EVENT_EXEC;
		if (event.type == EVENT_EXEC)
			event.comm = files[0]->path;
	}
	put(log, event);
}

static bool has_mapped(const struct model *model, struct life life)
{
	const struct process *process = model_process(model, (uint32_t)life.pid);

	if (process)
		SPACE_FOREACH(&process->memory->space, mapping)
			if (mapping->file && mapping->file->id.inode == life.inode &&
			    mapping->perms == life.perms)
				return true;
	return false;
}

static int compare_lives(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct life, has_object));
}

/* The tracker counts as it goes. Here, every address space is searched after every event. */
START_TEST(lifetimes_are_what_a_search_of_the_model_finds)
{
	struct test_log log;
	struct file *files[FILES + 1] = { 0 };
	struct life all[PIDS * FILES * 4];
	life_list expected = { 0 };
	uint64_t random = (uint64_t)_i;

	test_log_start(&log, roomy);
	for (size_t i = 0; i < FILES; i++)
		files[i] = pool_file(log.mock.pool, "/shared", 7, (struct file_id){ 8, 1, 1 + i });
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		all[i] = (struct life){ 1 + i % PIDS, 1 + i / PIDS % FILES,
					PERM_SHARED | i / PIDS / FILES };

	for (int round = 0; round < 1500; round++) {
		put_random(&log, &random, files);
		uint64_t now = model_wall_time(&log.mock.model, log.mock.time);

		for (struct life *life = all; life < all + ARRAY_SIZE(all); life++) {
			if (has_mapped(&log.mock.model, *life)) {
				life->since = life->since ? life->since : now;
			} else if (life->since) {
				life->until = now;
				ck_assert_int_eq(array_push(&expected, *life), 0);
				life->since = life->until = 0;
			}
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].since)
			ck_assert_int_eq(array_push(&expected, all[i]), 0);

	life_list found = read_lifetimes(&log);
	ck_assert_uint_gt(expected.n, 200);
	ck_assert_uint_eq(found.n, expected.n);
	qsort(found.items, found.n, sizeof(struct life), compare_lives);
	qsort(expected.items, expected.n, sizeof(struct life), compare_lives);
	for (size_t i = 0; i < found.n; i++)
		ck_assert_int_eq(compare_lives(&found.items[i], &expected.items[i]), 0);

	free(found.items);
	free(expected.items);
	for (size_t i = 0; i < FILES; i++)
		file_unref(files[i]);
	test_log_done(&log);
}
END_TEST

START_TEST(a_library_is_one_lifetime_and_waits_for_its_object)
{
	struct test_log log;

	test_log_start(&log, roomy);
	static const struct object object;
	struct file *data = pool_file(log.mock.pool, "/lib", 4, (struct file_id){ 8, 1, 5 });
	struct file *code = pool_file(log.mock.pool, "/lib", 4, (struct file_id){ 8, 1, 5, 9 });
	const struct event_map segments[] = {
		{ PAGE, 4 * PAGE, 0, data, .perms = PERM_READ },
		{ 2 * PAGE, 3 * PAGE, PAGE, code, .perms = PERM_READ | PERM_EXEC },
		{ 3 * PAGE, 4 * PAGE, 2 * PAGE, data, .perms = PERM_READ | PERM_WRITE },
	};

	put_fork(&log, 1, 0, FORK_FOUND);
	for (size_t i = 0; i < ARRAY_SIZE(segments); i++)
		put(&log, (struct event){ .type = EVENT_MAP, .pid = 1, .map = segments[i] });
	put(&log, (struct event){ .type = EVENT_EXIT, .pid = 1 });
	put(&log, (struct event){ .type = EVENT_OBJECT, .object = { code, &object } });

	life_list found = read_lifetimes(&log);
	ck_assert_uint_eq(found.n, 1);
	ck_assert_uint_eq(found.items[0].perms, PERM_READ | PERM_EXEC);
	ck_assert(found.items[0].has_object && found.items[0].until);

	free(found.items);
	file_unref(data);
	file_unref(code);
	test_log_done(&log);
}
END_TEST

static void put_fault(struct test_log *log, uint32_t pid, uint64_t start, uint64_t weight)
{
	put(log, (struct event){ .type = EVENT_MAP, .pid = pid, .map = { start, start + PAGE } });
	put(log, (struct event){ .type = EVENT_FAULT,
				 .pid = pid,
				 .fault = { .address = start, .weight = weight } });
	put(log, (struct event){
			 .type = EVENT_UNMAP, .pid = pid, .unmap = { start, start + PAGE, PAGE } });
}

static struct faults read_faults(struct test_log *log, const char *pid)
{
	_cleanup_(replay_freep) struct replay *replay = open_replay(log, pid);
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	struct faults faults = { 0 };

	ck_assert_int_eq(symbolizer_open(log->dir, &symbolizer, NULL), 0);
	ck_assert_int_eq(faults_measure(replay, FAULTS_BY_MAPPING, symbolizer, &faults, NULL), 0);
	return faults;
}

START_TEST(faults_in_countless_mappings_keep_their_sum_in_bounded_rows)
{
	struct test_log log;
	uint64_t n = FAULT_ROWS_MAX + 100, sum = 0;

	test_log_start(&log, roomy);
	log.mock.observer.take = NULL;
	put_fork(&log, 1, 0, FORK_FOUND);
	for (uint64_t i = 1; i <= n; i++)
		put_fault(&log, 1, i * PAGE, i == n - 200 ? n : 1);

	_cleanup_(faults_done) struct faults faults = read_faults(&log, NULL);
	for (size_t i = 0; i < faults.rows.n; i++)
		sum += faults.rows.items[i]->count;
	ck_assert(faults.folded && faults.rows.n < FAULT_ROWS_MAX);
	ck_assert_uint_eq(sum, 2 * n - 1);
	ck_assert_uint_eq(faults.rows.items[0]->start, (n - 200) * PAGE);
	test_log_done(&log);
}
END_TEST

START_TEST(faults_follow_an_orphan_and_its_gaps_but_no_stranger)
{
	struct test_log log;

	test_log_start(&log, roomy);
	put_fork(&log, 1, 0, FORK_FOUND);
	put_fork(&log, 9, 0, FORK_FOUND);
	put_fork(&log, 2, 1, FORK_COPY);
	put_fork(&log, 3, 2, FORK_COPY);
	put(&log, (struct event){ .type = EVENT_EXIT, .pid = 2 });
	put_fork(&log, 2, 9, FORK_COPY);
	put_fault(&log, 2, PAGE, 1);
	put_fault(&log, 3, 2 * PAGE, 1);
	put(&log, (struct event){ .type = EVENT_GAP,
				  .pid = 3,
				  .gap = { log.mock.time, log.mock.time, .samples_only = true } });

	_cleanup_(faults_done) struct faults faults = read_faults(&log, "1");
	ck_assert_uint_eq(faults.rows.n, 1);
	ck_assert_uint_eq(faults.rows.items[0]->pid, 3);
	ck_assert_uint_eq(faults.coverage.sample_gaps.count, 1);
	test_log_done(&log);
}
END_TEST

START_TEST(a_name_means_whole_parts_of_a_path)
{
	static const char path[] = "/usr/lib/lib[a].so.1 (deleted)";
	static const char *const right[] = { "lib[a].so.1", "lib/lib[a].so.1",
					     "/usr/lib/*",  "*.so.?",
					     path,	    "ABCDEF" };
	static const char *const wrong[] = { "ib[a].so.1", "/lib/lib[a].so.1", "lib", "abcde",
					     "abcdef00" };

	for (size_t i = 0; i < ARRAY_SIZE(right); i++)
		ck_assert_msg(name_means_path(right[i], path, strlen(path), "abcdef12"), "%s",
			      right[i]);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		ck_assert_msg(!name_means_path(wrong[i], path, strlen(path), "abcdef12"), "%s",
			      wrong[i]);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, lifetimes_are_what_a_search_of_the_model_finds, 0, 4);
	tcase_add_test(tests, a_library_is_one_lifetime_and_waits_for_its_object);
	tcase_add_test(tests, faults_in_countless_mappings_keep_their_sum_in_bounded_rows);
	tcase_add_test(tests, faults_follow_an_orphan_and_its_gaps_but_no_stranger);
	tcase_add_test(tests, a_name_means_whole_parts_of_a_path);
}
