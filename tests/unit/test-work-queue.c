/* The work queue's order and its ways to end. test-objects.c has the stalled lane. */
#include <semaphore.h>
#include <string.h>

#include "base/macro.h"
#include "unit.h"
#include "util/work-queue.h"

struct letter {
	struct work work;
	char name;
};

static const struct lane_id first_lane;
static struct letter letters[] = {
	{ .name = 'a' }, { .name = 'b' }, { .name = 'c' }, { .name = 'd' }, { .name = 'e' }
};
static struct work_queue *queue;
static sem_t started, gate;
static char ran[8];

/* The first letter waits for the gate. */
static void run_letter(_unused_ void *context, struct work *work, _unused_ unsigned thread)
{
	if (work == &letters[0].work) {
		sem_post(&started);
		sem_wait(&gate);
	}
	ran[strlen(ran)] = ((struct letter *)work)->name;
}

static void submit(char name, struct lane_id id, bool urgent)
{
	ck_assert_int_eq(work_queue_submit(queue, &letters[name - 'a'].work, id, urgent), 0);
}

static void start_blocked(bool drains_on_close)
{
	const struct work_queue_setup setup = {
		.name = "test",
		.threads = 1,
		.threads_per_lane = 1,
		.drains_on_close = drains_on_close,
		.run = run_letter,
	};

	memset(ran, 0, sizeof(ran));
	sem_init(&started, 0, 0);
	sem_init(&gate, 0, 0);
	ck_assert_int_eq(work_queue_new(&setup, &queue), 0);
	submit('a', first_lane, false);
	sem_wait(&started);
}

static void check_outcome(const char *want_run, const char *want_collected)
{
	char collected[8] = "";

	ck_assert(work_queue_close(queue));
	sem_post(&gate);
	ck_assert(work_queue_join(queue, 0));
	for (struct work *work = work_queue_collect(queue); work; work = work->next)
		collected[strlen(collected)] = ((struct letter *)work)->name;
	work_queue_free(queue);
	ck_assert_str_eq(ran, want_run);
	ck_assert_str_eq(collected, want_collected);
}

START_TEST(urgent_work_goes_to_the_front_of_its_lane)
{
	start_blocked(true);
	submit('b', first_lane, false);
	submit('c', first_lane, true);
	submit('d', first_lane, false);
	check_outcome("acbd", "acbd");
}
END_TEST

START_TEST(lanes_take_turns_within_a_priority)
{
	start_blocked(true);
	submit('b', (struct lane_id){ .priority = 1 }, false);
	submit('c', first_lane, false);
	submit('d', (struct lane_id){ .key = 7 }, false);
	submit('e', (struct lane_id){ .key = 7 }, false);
	check_outcome("adceb", "adceb");
}
END_TEST

START_TEST(only_waiting_work_can_be_withdrawn)
{
	start_blocked(true);
	submit('b', first_lane, false);
	submit('c', first_lane, false);
	ck_assert(!work_queue_withdraw(queue, &letters[0].work, first_lane));
	ck_assert(work_queue_withdraw(queue, &letters[2].work, first_lane));
	submit('d', first_lane, false);
	check_outcome("abd", "abd");
}
END_TEST

START_TEST(closing_hands_back_what_never_ran)
{
	start_blocked(false);
	submit('b', first_lane, false);
	check_outcome("a", "ab");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, urgent_work_goes_to_the_front_of_its_lane);
	tcase_add_test(tests, lanes_take_turns_within_a_priority);
	tcase_add_test(tests, only_waiting_work_can_be_withdrawn);
	tcase_add_test(tests, closing_hands_back_what_never_ran);
}
