/* Races that a live kernel cannot be made to show on demand: late records, stalls within a call. */
#include "order/order.h"
#include "order/pair.h"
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

	*chunk = (struct chunk){ .account = &account, .references = 1, .ring = ring };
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

/* Well after the start, when no call can be left over from before it. */
#define T0 (100 * SECOND)

static void call(struct pairing *pairing, uint64_t time, uint32_t tid, enum probe probe,
		 uint64_t value)
{
	struct record record = { T0 + time,   1,     tid,
				 RECORD_CALL, probe, .call = { { value, 0x1000 } } };

	ck_assert_int_eq(pairing_add(pairing, &record), 0);
}

static void map(struct pairing *pairing, uint64_t time, uint32_t tid)
{
	struct record record = { T0 + time, 1, tid, RECORD_MAP, .map.region = { 0x1000, 0x9000 } };

	call(pairing, time, tid, PROBE_LOCK, 7);
	ck_assert_int_eq(pairing_add(pairing, &record), 0);
}

/* Leaves out the locks that nothing speaks against. */
static struct collected take(struct pairing *pairing, uint64_t reached)
{
	struct collected got = { 0 };

	for (struct record *record; (record = pairing_peek(pairing, T0 + reached, UINT64_MAX));
	     pairing_pop(pairing))
		if (record->type != RECORD_UNPAIRED || record->unpaired.suspect)
			collect(&got, record);
	return got;
}

START_TEST(a_call_stands_at_its_lock_and_a_failed_munmap_nowhere)
{
	_cleanup_(pairing_done) struct pairing pairing = { 0 };

	call(&pairing, 1, 1, PROBE_MUNMAP, 0x1000);
	map(&pairing, 2, 2);
	call(&pairing, 3, 1, PROBE_LOCK, 7);
	call(&pairing, 4, 2, PROBE_MUNMAP, 0x2000);
	call(&pairing, 5, 2, PROBE_LOCK, 7);
	map(&pairing, 6, 3);
	call(&pairing, 7, 2, PROBE_MUNMAP_FAILED, (uint64_t)-EPERM);
	ck_assert_uint_eq(take(&pairing, 8).n, 1);

	struct collected got = take(&pairing, SECOND);
	ck_assert(got.n == 2 && got.records[0].probe == PROBE_MUNMAP &&
		  got.records[1].type == RECORD_MAP);
	ck_assert(got.records[0].time == T0 + 3 && got.records[0].call.arguments[0] == 0x1000);
}
END_TEST

START_TEST(an_outcome_that_comes_too_late_is_owned_up_to)
{
	_cleanup_(pairing_done) struct pairing pairing = { 0 };

	call(&pairing, 1, 1, _i ? PROBE_MUNMAP : PROBE_MREMAP, 0x1000);
	call(&pairing, 2, 1, PROBE_LOCK, 7);
	ck_assert_uint_eq(take(&pairing, 3 * SECOND).n, (size_t)_i);
	call(&pairing, 3 * SECOND, 1, _i ? PROBE_MUNMAP_FAILED : PROBE_MREMAP_DONE, 0x5000);

	struct collected got = take(&pairing, 4 * SECOND);
	ck_assert(got.n == 1 && got.records[0].type == RECORD_UNPAIRED);
	ck_assert_uint_eq(got.records[0].unpaired.missed_at, T0 + 2);
}
END_TEST

START_TEST(a_fork_stands_where_the_copy_was_made)
{
	_cleanup_(pairing_done) struct pairing pairing = { 0 };
	struct record fork = { T0 + 4, 1, 1, RECORD_FORK, .fork = { 9, 9 } };

	call(&pairing, 1, 1, PROBE_LOCK, 7);
	call(&pairing, 2, 1, PROBE_LOCK, 8);
	map(&pairing, 3, 2);
	ck_assert_int_eq(pairing_add(&pairing, &fork), 0);

	struct collected got = take(&pairing, 5);
	ck_assert(got.n == 2 && got.records[0].type == RECORD_FORK && got.records[0].fork.pid == 9);
}
END_TEST

START_TEST(a_lock_whose_entry_was_lost_is_suspect)
{
	_cleanup_(pairing_done) struct pairing pairing = { 0 };
	struct record gap = { T0, .type = RECORD_GAP, .gap = { T0, T0 + 5 } };

	ck_assert_int_eq(pairing_add(&pairing, &gap), 0);
	call(&pairing, 4, 1, PROBE_MUNMAP, 0x1000);
	call(&pairing, 6, 1, PROBE_LOCK, 7);
	map(&pairing, 7, 2);

	struct collected got = take(&pairing, SECOND);
	ck_assert(got.n == 3 && got.records[1].type == RECORD_UNPAIRED && got.records[1].tid == 1);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, rings_merge_by_time_and_a_late_record_is_a_gap);
	tcase_add_test(tests, a_record_that_wraps_is_joined);
	tcase_add_test(tests, a_call_stands_at_its_lock_and_a_failed_munmap_nowhere);
	tcase_add_loop_test(tests, an_outcome_that_comes_too_late_is_owned_up_to, 0, 2);
	tcase_add_test(tests, a_fork_stands_where_the_copy_was_made);
	tcase_add_test(tests, a_lock_whose_entry_was_lost_is_suspect);
}
