/* Races that a live kernel cannot be made to show on demand: late records. */
#include <errno.h>

#include "order/order.h"
#include "unit.h"

struct collected {
	struct record records[16];
	size_t n;
};

static int collect(void *context, struct record *record)
{
	struct collected *collected = context;

	collected->records[collected->n++] = *record;
	return 0;
}

static atomic_size_t account;

/* EXIT records of the source 1, at these times; the list ends in 0. */
static struct chunk *exits(size_t ring, const uint64_t *times)
{
	struct chunk *chunk = calloc(1, sizeof(*chunk) + 1024);

	*chunk = (struct chunk){ .account = &account, .ring = ring };
	for (uint64_t *word = chunk->words; *times; word += 7, times++, chunk->size += 56) {
		word[0] = PERF_RECORD_EXIT | UINT64_C(56) << 48;
		word[5] = *times;
		word[6] = 1;
	}
	return chunk;
}

START_TEST(rings_merge_by_time_and_a_late_record_is_a_gap)
{
	_cleanup_(idmap_done) struct idmap sources = { 0 };
	_cleanup_(order_done) struct order order = { 0 };
	struct source source = { .id = 1 };
	struct ring rings[3] = { 0 };
	struct collected got = { 0 };

	idmap_put(&sources, 1, &source);
	ck_assert_int_eq(order_init(&order, rings, 3, &sources, 0), 0);
	order_add(&order, exits(0, (uint64_t[]){ 30, 60, 0 }));
	order_add(&order, exits(1, (uint64_t[]){ 10, 40, 0 }));
	order_notice(&order, &(struct record){ .time = 20, .type = RECORD_EVENT });
	order_release(&order, 50, collect, &got);
	ck_assert_uint_eq(got.n, 4);
	for (size_t i = 0; i < got.n; i++)
		ck_assert_uint_eq(got.records[i].time, 10 * (i + 1));

	order_add(&order, exits(2, (uint64_t[]){ 44, 45, 55, 0 }));
	order_release(&order, 100, collect, &got);
	const struct event_gap *gap = &got.records[4].gap;
	ck_assert(got.n == 7 && got.records[4].type == RECORD_GAP && got.records[5].time == 55);
	ck_assert(gap->cause == GAP_LATE && gap->lost == 2 && gap->since == 44 &&
		  !gap->samples_only);
}
END_TEST

START_TEST(a_record_that_wraps_is_joined)
{
	struct perf_event_mmap_page control = { .data_tail = 6 * 16 + 8, .data_head = 7 * 16 + 8 };
	struct ring ring = { .control = &control,
			     .data = (const uint8_t *)"recordedwrapped ",
			     .size = 16 };
	char copy[17] = "";

	ring_copy(&ring, 0, copy, ring_unread(&ring));
	ck_assert_str_eq(copy, "wrapped recorded");
	ck_assert(ring_consume(&ring, 16) == 16 && ring_unread(&ring) == 0);
}
END_TEST

/* Refuses each record once. */
static int collect_reluctantly(void *context, struct record *record)
{
	static bool refuses;

	refuses = !refuses;
	return refuses ? -EAGAIN : collect(context, record);
}

START_TEST(a_record_that_has_to_wait_comes_again)
{
	_cleanup_(idmap_done) struct idmap sources = { 0 };
	_cleanup_(order_done) struct order order = { 0 };
	struct source source = { .id = 1 };
	struct ring rings[2] = { 0 };
	struct collected got = { 0 };
	int n_waits = 0;

	idmap_put(&sources, 1, &source);
	ck_assert_int_eq(order_init(&order, rings, 2, &sources, 10), 0);
	order_add(&order, exits(0, (uint64_t[]){ 5, 30, 0 }));
	order_notice(&order, &(struct record){ .time = 20, .type = RECORD_EVENT });
	while (order_release(&order, 50, collect_reluctantly, &got) == -EAGAIN)
		n_waits++;
	ck_assert(n_waits == 3 && got.n == 3 && got.records[0].gap.cause == GAP_LATE);
	ck_assert(got.records[1].type == RECORD_EVENT && got.records[2].type == RECORD_EXIT);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, rings_merge_by_time_and_a_late_record_is_a_gap);
	tcase_add_test(tests, a_record_that_wraps_is_joined);
	tcase_add_test(tests, a_record_that_has_to_wait_comes_again);
}
