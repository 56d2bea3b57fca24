#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>

#include "base/cleanup.h"
#include "symbols/confined.h"
#include "unit.h"

static sem_t lock;

static int answer_after_sleeping(const void *context _unused_, struct buffer *answer)
{
	sem_wait(&lock);
	buffer_printf(answer, "done");
	return 0;
}

static int answer_after_spinning(const void *context _unused_, struct buffer *answer)
{
	while (sem_trywait(&lock) < 0)
		sched_yield();
	buffer_printf(answer, "done");
	return 0;
}

/* The parent asks this only after the fork, so the first child never sees the release. */
static bool release_lock(const void *context _unused_)
{
	sem_post(&lock);
	return false;
}

START_TEST(a_lock_that_was_held_at_the_fork_costs_no_answer)
{
	_cleanup_(buffer_done) struct buffer answer = { 0 };
	struct confinement confinement = { 64 * MIB, 2 };
	const struct confined_task task = {
		.run = _i ? answer_after_spinning : answer_after_sleeping,
		.fds = { -1, -1 },
		.answer_size_max = KIB,
	};

	sem_init(&lock, 0, 0);
	ck_assert_int_eq(confined_run(&task, &confinement, &answer), -EDEADLK);

	confinement.is_cancelled = release_lock;
	ck_assert_int_eq(confined_run(&task, &confinement, &answer), 0);
	ck_assert_uint_eq(answer.size, 4);
	ck_assert_mem_eq(answer.data, "done", 4);
}
END_TEST

static int answer_with_error_of_open(const void *context _unused_, struct buffer *answer)
{
	buffer_put_le(answer, open("/dev/null", O_RDONLY) < 0 ? errno : 0, 1);
	return 0;
}

START_TEST(the_child_opens_no_file)
{
	_cleanup_(buffer_done) struct buffer answer = { 0 };
	struct confinement confinement = { 64 * MIB, 2 };
	const struct confined_task task = { answer_with_error_of_open, NULL, { -1, -1 }, KIB };

	ck_assert_int_eq(confined_run(&task, &confinement, &answer), 0);
	ck_assert_uint_eq(answer.size, 1);
	ck_assert_int_eq(answer.data[0], EPERM);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_child_opens_no_file);
	tcase_add_loop_test(tests, a_lock_that_was_held_at_the_fork_costs_no_answer, 0, 2);
}
