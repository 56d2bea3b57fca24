#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/idmap.h"
#include "unit.h"

START_TEST(idmap_agrees_with_an_array)
{
	_cleanup_(idmap_done) struct idmap map = { 0 };
	static char values[500];
	bool present[500] = { 0 };
	uint64_t seed = 1;

	for (int step = 0; step < 20000; step++) {
		uint64_t key = random_below(&seed, 500);
		void *expected = present[key] ? &values[key] : NULL;

		present[key] = random_below(&seed, 2);
		ck_assert_ptr_eq(idmap_get(&map, key << 12), expected);
		if (present[key])
			ck_assert_int_eq(idmap_put(&map, key << 12, &values[key]), 0);
		else
			ck_assert_ptr_eq(idmap_remove(&map, key << 12), expected);
	}
}
END_TEST

START_TEST(cursor_reads_what_a_buffer_wrote_and_no_more)
{
	_cleanup_(buffer_done) struct buffer buffer = { 0 };

	buffer_put_varint(&buffer, UINT64_MAX);
	buffer_put_le(&buffer, 0x01020304, 4);
	buffer_printf(&buffer, "%300s", "x");

	struct cursor cursor = cursor_over(buffer.data, buffer.size);
	ck_assert_uint_eq(cursor_varint(&cursor), UINT64_MAX);
	ck_assert_uint_eq(cursor_u32(&cursor), 0x01020304);
	ck_assert_int_eq(cursor_take(&cursor, 300)[299], 'x');
	ck_assert(!cursor.failed);
	ck_assert_uint_eq(cursor_byte(&cursor), 0);
	ck_assert(cursor.failed);
}
END_TEST

START_TEST(a_bound_holds_for_a_value_that_changes_between_readings)
{
	int readings[] = { 0, 436, 9, -5, 3, 99 }, *next = readings;

	int least = MIN(*next++, 256);
	ck_assert_int_eq(least, 0);
	ck_assert_ptr_eq(next, readings + 1);

	next = readings + 2;
	int most = MAX(*next++, 1);
	ck_assert_int_eq(most, 9);

	next = readings + 4;
	int clamped = CLAMP(*next++, 1, 5);
	ck_assert_int_eq(clamped, 3);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_bound_holds_for_a_value_that_changes_between_readings);
	tcase_add_test(tests, idmap_agrees_with_an_array);
	tcase_add_test(tests, cursor_reads_what_a_buffer_wrote_and_no_more);
}
