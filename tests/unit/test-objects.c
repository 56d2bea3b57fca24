/* With a real broker and real files, but with the moments chosen that a live test cannot hit. */
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "files/file-cache.h"
#include "log-fixture.h"
#include "recorder/objects.h"
#include "runtimes/jit-file.h"
#include "symbol-fixture.h"

static struct test_store test;
static struct broker *broker;
static struct objects *objects;
static struct model model;

static void set_up(void)
{
	test_store_start(&test);
	ck_assert_int_eq(broker_start(&(struct broker_setup){ .cgroup_fd = -1 }, &broker, NULL), 0);
	ck_assert_int_eq(objects_new(broker, test.pool, test.dir_fd, GIB, &objects, NULL), 0);
}

static void tear_down(void)
{
	objects_free(objects);
	broker_free(broker);
	model_done(&model);
	test_store_done(&test);
}

/* Overwrites in place, like cp. */
static void install(const char *function, uint8_t build_id)
{
	_cleanup_(buffer_done) struct buffer image = test_elf_with(function, build_id);

	write_file(test_store_path(&test, "app"), image.data, image.size);
}

static void outlast_time_stamp(void)
{
	usleep((useconds_t)(time_stamp_lag(1) / USEC) + 1000);
}

/* Maps the file now, and returns what the kernel would tell. */
static struct mapped_file map(bool keep)
{
	const char *path = test_store_path(&test, "app");
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	ck_assert_int_eq(fstat(fd, &status), 0);
	void *start = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	struct file_id id = { major(status.st_dev), minor(status.st_dev), status.st_ino };
	struct mapped_file mapped = {
		.file = pool_file(test.pool, path, strlen(path), id),
		.start = (uintptr_t)start,
		.end = (uintptr_t)start + (size_t)getpagesize(),
		.time = clock_now(),
		.pid = (uint32_t)getpid(),
		.tid = (uint32_t)getpid(),
	};
	if (!keep)
		munmap(start, 1);
	return mapped;
}

/* Asks, and drops the reference. Returns 0 for unknown. */
static uint64_t identify(struct mapped_file mapped)
{
	uint64_t version = 0;

	ck_assert_int_eq(objects_request(objects, &mapped), 0);
	while (objects_identify(objects, mapped.file, mapped.time, &version) == IDENTITY_PENDING)
		usleep(100);
	file_unref(mapped.file);
	return version;
}

START_TEST(a_mapping_that_is_gone_is_identified_by_its_path)
{
	install("work", 1);
	outlast_time_stamp();
	uint64_t version = identify(map(false));

	ck_assert_uint_ne(version, 0);
	ck_assert_uint_eq(identify(map(false)), version);
}
END_TEST

START_TEST(content_that_came_after_the_mapping_is_never_taken_for_it)
{
	for (int round = 0; round < 20; round++) {
		install("first", 1);
		struct mapped_file mapped = map(false);
		if (_i) /* The inode's number is likely to be used again. */
			ck_assert_int_eq(unlink(test_store_path(&test, "app")), 0);
		install("other", 2);
		ck_assert_uint_eq(identify(mapped), 0);
	}
	outlast_time_stamp();
	ck_assert_uint_ne(identify(map(false)), 0);
}
END_TEST

START_TEST(each_content_of_an_inode_has_its_own_version_and_time)
{
	uint64_t later;

	install("first", 1);
	outlast_time_stamp();
	struct mapped_file early = map(false);
	_cleanup_(file_unrefp) struct file *file = file_ref(early.file);
	uint64_t first = identify(early);

	install("other", 2);
	outlast_time_stamp();
	uint64_t second = identify(map(false));
	ck_assert(first && second && first != second);
	ck_assert_int_eq(objects_identify(objects, file, early.time, &later), IDENTITY_KNOWN);
	ck_assert_uint_eq(later, first);
}
END_TEST

START_TEST(a_living_mapping_vouches_for_a_file_deleted_at_once)
{
	install("work", 1);
	struct mapped_file mapped = map(true);

	ck_assert_int_eq(unlink(test_store_path(&test, "app")), 0);
	/* Without privilege there is no way to it. */
	ck_assert_int_eq(identify(mapped) != 0, geteuid() == 0);
}
END_TEST

START_TEST(what_is_no_elf_file_has_no_version)
{
	write_file(test_store_path(&test, "app"), "generated code", 14);
	ck_assert_uint_eq(identify(map(true)), 0);
}
END_TEST

struct gated_job {
	struct job job;
	sem_t *gate; /* Or NULL. */
	bool finished;
};

static void run_gated(struct job *job, const struct worker *worker _unused_)
{
	if (((struct gated_job *)job)->gate)
		sem_wait(((struct gated_job *)job)->gate);
}

static void end_gated(struct job *job)
{
	((struct gated_job *)job)->finished = true;
}

START_TEST(a_stalled_device_leaves_a_thread_for_the_others)
{
	static const struct job_type types[] = { { JOB_INSPECT, run_gated, NULL, end_gated },
						 { JOB_READ, run_gated, NULL, end_gated },
						 { JOB_STORE, run_gated, NULL, end_gated } };
	struct gated_job jobs[15];
	struct workers *workers;
	sem_t gate;

	sem_init(&gate, 0, 0);
	ck_assert_int_eq(workers_new(broker, &workers), 0);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		jobs[i] = (struct gated_job){ { .type = &types[i % 3] }, i < 12 ? &gate : NULL };
		ck_assert_int_eq(workers_submit(workers, &jobs[i].job, i < 12 ? 1 : 2), 0);
	}
	while (!jobs[12].finished || !jobs[13].finished || !jobs[14].finished) {
		usleep(1000);
		workers_collect(workers);
	}
	ck_assert(!jobs[0].finished);
	for (size_t i = 0; i < 12; i++)
		sem_post(&gate);
	while (workers_are_busy(workers))
		workers_collect(workers);
	ck_assert(jobs[11].finished && workers_stop(workers));
	workers_free(workers);
}
END_TEST

static struct jit_position position;

/* Writes to the map with those flags, and returns what is read of it then. */
static const char *jit_news(int flags, const char *written, uint64_t not_before)
{
	_cleanup_close_ int fd =
		open(test_store_path(&test, "map"), O_RDWR | O_CREAT | flags, 0600);
	_cleanup_(buffer_done) struct buffer text = { 0 };
	static char fired[64];

	ck_assert_int_eq(write(fd, written, strlen(written)), (ssize_t)strlen(written));
	ck_assert_int_eq(jit_file_read(fd, not_before, &position, &text), 0);
	snprintf(fired, sizeof(fired), "%s", buffer_string(&text));
	return fired;
}

START_TEST(a_jit_map_is_read_once_and_in_whole_lines)
{
	ck_assert_str_eq(jit_news(O_APPEND, "10 8 a\n20 8 ha", 0), "10 8 a\n");
	ck_assert_str_eq(jit_news(O_APPEND, "", 0), "");
	ck_assert_str_eq(jit_news(O_APPEND, "lf\n", 0), "20 8 half\n");
	ck_assert_str_eq(jit_news(O_TRUNC, "10 8 shorter\n", 0), "10 8 shorter\n");
	ck_assert_str_eq(jit_news(O_TRUNC, "10 8 as long\n", 0), "10 8 as long\n");
	ck_assert_str_eq(jit_news(O_TRUNC, "10 8 a\n20 8 longer\n", 0), "10 8 a\n20 8 longer\n");
}
END_TEST

START_TEST(an_earlier_processs_jit_map_is_passed_over)
{
	ck_assert_str_eq(jit_news(O_APPEND, "10 8 old\n", clock_read(CLOCK_REALTIME) + HOUR), "");
	ck_assert_str_eq(jit_news(O_APPEND, "20 8 new\n", 0), "20 8 new\n");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_mapping_that_is_gone_is_identified_by_its_path);
	tcase_add_loop_test(tests, content_that_came_after_the_mapping_is_never_taken_for_it, 0, 2);
	tcase_add_test(tests, each_content_of_an_inode_has_its_own_version_and_time);
	tcase_add_test(tests, a_living_mapping_vouches_for_a_file_deleted_at_once);
	tcase_add_test(tests, what_is_no_elf_file_has_no_version);
	tcase_add_test(tests, a_stalled_device_leaves_a_thread_for_the_others);
	tcase_add_test(tests, a_jit_map_is_read_once_and_in_whole_lines);
	tcase_add_test(tests, an_earlier_processs_jit_map_is_passed_over);
}
