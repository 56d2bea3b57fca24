#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/io.h"
#include "log-fixture.h"
#include "symbol-fixture.h"
#include "symbols/verify.h"

static struct test_store test;

static void set_up(void)
{
	test_store_start(&test);
}

static void tear_down(void)
{
	test_store_done(&test);
}

static struct file *add(const char *name, uint8_t build_id)
{
	_cleanup_(buffer_done) struct buffer image = test_elf_with(name, build_id);
	struct file *file;

	ck_assert_int_eq(test_store_add(&test, &image, &file), 0);
	return file;
}

static const char *entry_of(const struct file *file)
{
	return test_store_path(&test, store_path(file->object).text);
}

static struct store_summary verify(void)
{
	struct store_summary summary;

	ck_assert_int_eq(store_verify(test.dir, NULL, NULL, &summary, NULL), 0);
	return summary;
}

static uint64_t stored_bytes(void)
{
	_cleanup_(closedirp) DIR *listing = opendir(test_store_path(&test, STORE_DIRECTORY));
	uint64_t bytes = 0;
	struct stat status;

	ck_assert_ptr_nonnull(listing);
	for (const struct dirent *file; (file = next_entry(listing));) {
		ck_assert_int_eq(fstatat(dirfd(listing), file->d_name, &status, 0), 0);
		if (strstr(file->d_name, ".sym"))
			bytes += align_up((uint64_t)status.st_size, 4 * KIB);
	}
	return bytes;
}

static void set_age(const struct file *file, uint64_t age)
{
	struct timespec time = timespec_from_ns(clock_read(CLOCK_REALTIME) - age);

	ck_assert_int_eq(utimensat(AT_FDCWD, entry_of(file), (struct timespec[]){ time, time }, 0),
			 0);
}

static void seal(struct buffer *entry, size_t from)
{
	buffer_put_le(entry, XXH3_64bits(entry->data + from, entry->size - from), 8);
}

/* Spelled out after mmapd-log(5), without the writer: version 1 must stay readable. */
START_TEST(an_entry_made_by_the_manual_is_read)
{
	/* A zstd frame with one raw block: two ranges, 0x1000-0x1010 and 0x1014-0x101c. */
	static const char chunk[] = "\x28\xb5\x2f\xfd\x20\x11\x89\x00\x00"
				    "\x02\x00\x10\x00\x04\x08\x07"
				    "main\0data";
	const struct object object = { .hash = { 0xab }, .build_id = { 1, 2 }, .build_id_size = 2 };
	_cleanup_(buffer_done) struct buffer entry = { 0 }, index = { 0 };

	buffer_append(&index, object.hash, 16);
	buffer_append(&index, "\x02\x01\x02", 3);
	buffer_put_le(&index, 0, 8);
	buffer_put_byte(&index, 1);
	buffer_put_le(&index, 0x1000, 8);
	buffer_put_le(&index, TEST_TEXT_OFFSET, 8);
	buffer_put_le(&index, 0x100, 8);
	buffer_put_byte(&index, 1);
	buffer_put_le(&index, 1, 4);
	buffer_put_le(&index, 0x1000, 8);
	buffer_put_le(&index, sizeof(chunk), 4);
	buffer_put_le(&index, 17, 4);
	buffer_put_le(&index, XXH3_64bits(chunk, sizeof(chunk)), 8);
	buffer_puts(&index, "a later field");

	buffer_append(&entry, "MMAPDSYM\x01\0\0\0\x01\0\0\x80", 16);
	seal(&entry, 0);
	buffer_append(&entry, chunk, sizeof(chunk));
	buffer_append(&entry, index.data, index.size);
	buffer_put_le(&entry, index.size, 4);
	buffer_put_le(&entry, XXH3_64bits(index.data, index.size), 8);
	ck_assert_int_eq(mkdir(test_store_path(&test, "store"), 0700), 0);
	write_file(test_store_path(&test, "store/ab000000000000000000000000000000-0102.sym"),
		   entry.data, entry.size);

	_cleanup_(file_unrefp) struct file *file =
		pool_file(test.pool, "/a", 2, (struct file_id){ 0 });
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	struct symbol symbol;
	ck_assert_int_eq(file_set_object(file, &object), 0);
	ck_assert_str_eq(test_store_name(&test, file, 0xf), "main");
	ck_assert_str_eq(test_store_name(&test, file, 0x10), "a+0x210");
	ck_assert_int_eq(symbolizer_open(test.dir, &symbolizer, NULL), 0);
	ck_assert_int_eq(symbolizer_lookup_image(symbolizer, file, 0x1015, &symbol), 0);
	ck_assert_pstr_eq(symbol.name, "data");
	ck_assert_uint_eq(symbol.offset, 4);
}
END_TEST

START_TEST(every_damaged_byte_is_found_and_names_nothing)
{
	_cleanup_(file_unrefp) struct file *file = add("work", 1);
	uint64_t size = file_size(entry_of(file));

	for (uint64_t bit = 0; bit < 8 * size; bit += 7) {
		flip_bit(entry_of(file), bit);
		ck_assert_msg(verify().damaged == 1, "bit %ju", bit);
		ck_assert_str_eq(test_store_name(&test, file, 0), "app+0x200");
		ck_assert_int_eq(store_holding(test.store, file->object), STORE_HAS_NOTHING);
		flip_bit(entry_of(file), bit);
	}
	ck_assert_uint_eq(verify().damaged, 0);
	ck_assert_str_eq(test_store_name(&test, file, 0), "work");
	while (size-- > 0) {
		ck_assert_int_eq(truncate(entry_of(file), (off_t)size), 0);
		ck_assert_msg(verify().damaged == 1, "cut at %ju", size);
	}
}
END_TEST

START_TEST(an_entry_under_another_objects_name_is_damage)
{
	_cleanup_(file_unrefp) struct file *first = add("first", 1), *second = add("second", 1);
	_cleanup_free_ char *from = strdup(entry_of(first));

	ck_assert_int_eq(rename(from, entry_of(second)), 0);
	ck_assert_str_eq(test_store_name(&test, second, 0), "app+0x200");
	ck_assert_uint_eq(verify().damaged, 1);
}
END_TEST

START_TEST(a_newer_entry_is_neither_damage_nor_overwritten)
{
	_cleanup_(file_unrefp) struct file *file = add("work", 1);
	_cleanup_(buffer_done) struct buffer entry = { 0 };

	buffer_append(&entry, "MMAPDSYM\x02\0\0\0\0\0\0\0", 16);
	seal(&entry, 0);
	write_file(entry_of(file), entry.data, entry.size);
	ck_assert(verify().newer == 1 && verify().damaged == 0);
	ck_assert_int_eq(store_holding(test.store, file->object), STORE_HAS_ALL);
	ck_assert_str_eq(test_store_name(&test, file, 0), "app+0x200");
}
END_TEST

START_TEST(the_least_recently_used_make_room)
{
	struct file *files[12] = { add("work", 1) };
	uint64_t limit = 5 * align_up(file_size(entry_of(files[0])), 4 * KIB);

	store_set_max_size(test.store, limit);
	for (size_t i = 1; i < ARRAY_SIZE(files); i++) {
		files[i] = add("work", (uint8_t)(i + 1));
		set_age(files[i], HOUR - i * SECOND);
		ck_assert_int_eq(store_touch(test.store, files[0]->object), 0);
		ck_assert_uint_le(stored_bytes(), limit);
	}
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (i != 8) /* Whether that one still fits is left open. */
			ck_assert_int_eq(access(entry_of(files[i]), F_OK) == 0, i == 0 || i > 8);
		file_unref(files[i]);
	}
}
END_TEST

START_TEST(an_entry_too_large_for_the_store_leaves_nothing_behind)
{
	_cleanup_(buffer_done) struct buffer image = test_elf_with("work", 1);
	_cleanup_(file_unrefp) struct file *file = NULL;

	store_set_max_size(test.store, 100);
	ck_assert_int_eq(test_store_add(&test, &image, &file), -EFBIG);
	ck_assert_int_eq(rmdir(test_store_path(&test, "store")), 0);
}
END_TEST

START_TEST(old_entries_and_leftovers_go_but_no_other_file)
{
	static const char leftover[] = "store/00000000000000000000000000000007.tmp";
	_cleanup_(file_unrefp) struct file *old = add("old", 1), *recent = add("recent", 0);
	_cleanup_(store_freep) struct store *restarted = NULL;

	set_age(old, 2 * DAY);
	write_file(test_store_path(&test, leftover), "x", 1);
	write_file(test_store_path(&test, "store/notes.sym"), "x", 1);
	ck_assert_int_eq(store_new(test.dir_fd, &restarted), 0);
	store_set_max_age(restarted, DAY);
	ck_assert_int_eq(store_trim(restarted), 0);
	ck_assert(access(entry_of(old), F_OK) < 0 && access(entry_of(recent), F_OK) == 0);
	ck_assert(access(test_store_path(&test, leftover), F_OK) < 0);

	store_set_max_size(restarted, 1);
	ck_assert_int_eq(store_trim(restarted), 0);
	ck_assert_uint_eq(verify().entries, 0);
	ck_assert_int_eq(access(test_store_path(&test, "store/notes.sym"), F_OK), 0);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, an_entry_made_by_the_manual_is_read);
	tcase_add_test(tests, every_damaged_byte_is_found_and_names_nothing);
	tcase_add_test(tests, an_entry_under_another_objects_name_is_damage);
	tcase_add_test(tests, a_newer_entry_is_neither_damage_nor_overwritten);
	tcase_add_test(tests, the_least_recently_used_make_room);
	tcase_add_test(tests, an_entry_too_large_for_the_store_leaves_nothing_behind);
	tcase_add_test(tests, old_entries_and_leftovers_go_but_no_other_file);
}
