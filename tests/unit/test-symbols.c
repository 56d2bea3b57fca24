#include <stdio.h>
#include <sys/mman.h>

#include "base/io.h"
#include "symbol-fixture.h"
#include "symbols/demangle.h"
#include "symbols/elf-open.h"
#include "symbols/extract.h"
#include "symbols/jit-map.h"

static struct test_store test;
static struct symbolizer *symbolizer;

static void set_up(void)
{
	test_store_start(&test);
	ck_assert_int_eq(symbolizer_open(test.dir, &symbolizer, NULL), 0);
}

static void tear_down(void)
{
	symbolizer_free(symbolizer);
	test_store_done(&test);
}

static struct file *add(struct test_elf *elf)
{
	_cleanup_(buffer_done) struct buffer image = test_elf_finish(elf);
	struct file *file;

	ck_assert_int_eq(test_store_add(&test, &image, &file), 0);
	return file;
}

static struct symbol look_up(struct file *file, enum frame_kind kind, uint64_t address)
{
	struct symbol symbol;

	if (symbolizer_lookup(symbolizer, &(struct frame){ file, address, kind }, &symbol) < 0)
		ck_abort();
	return symbol;
}

static struct symbol in_code(struct file *file, uint64_t start)
{
	return look_up(file, FRAME_FILE, TEST_TEXT_OFFSET + start);
}

static int file_with(const void *data, size_t size)
{
	int fd = memfd_create("test", MFD_CLOEXEC);

	ck_assert_int_eq(write_all(fd, data, size), 0);
	ck_assert_int_eq(lseek(fd, 0, SEEK_SET), 0);
	return fd;
}

/* The reference: of the symbols that cover a byte, the one that starts last, then the shortest. */
START_TEST(each_byte_has_its_innermost_symbol_or_none)
{
	struct {
		uint64_t start, size;
	} all[40];
	struct test_elf elf = { 0 };
	uint64_t seed = (uint64_t)_i;
	char name[32];

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		all[i].start = random_below(&seed, 1000);
		all[i].size = 2 + random_below(&seed, 40);
		snprintf(name, sizeof(name), "f%ju_%ju", all[i].start, all[i].size);
		test_elf_add(&elf, name, all[i].start, all[i].size);
	}
	_cleanup_(file_unrefp) struct file *file = add(&elf);

	for (uint64_t at = 0; at < 1100; at++) {
		uint64_t start = 0, size = 0;

		for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
			if (at - all[i].start < all[i].size &&
			    (!size || all[i].start > start ||
			     (all[i].start == start && all[i].size < size))) {
				start = all[i].start;
				size = all[i].size;
			}
		}
		snprintf(name, sizeof(name), "f%ju_%ju", start, size);
		struct symbol symbol = in_code(file, at);
		ck_assert_pstr_eq(symbol.name, size ? name : NULL);
		ck_assert_uint_eq(symbol.offset, size ? at - start : 0);
	}
}
END_TEST

START_TEST(a_table_too_large_for_one_pass_loses_nothing)
{
	const uint64_t n = 300007;
	struct test_elf elf = { 0 };
	char name[32];

	for (uint64_t i = 0; i < n; i++) {
		uint64_t place = i * 7919 % n;

		snprintf(name, sizeof(name), "f%ju", place);
		test_elf_add(&elf, name, place * 4, 3);
	}
	_cleanup_(file_unrefp) struct file *file = add(&elf);

	for (uint64_t place = 0; place < n; place++) {
		const char *found = in_code(file, place * 4 + 2).name;

		snprintf(name, sizeof(name), "f%ju", place);
		if (!found || strcmp(found, name) != 0 || in_code(file, place * 4 + 3).name)
			ck_abort_msg("%s is missing, or too long", name);
	}
}
END_TEST

START_TEST(the_name_that_people_call_wins_among_aliases)
{
	struct test_elf elf = { 0 };

	test_elf_add(&elf, "mine", 0, 16)->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
	test_elf_add(&elf, "__libc_malloc", 0, 16);
	test_elf_add(&elf, "malloc@@GLIBC_2.2.5", 0, 16)->st_info =
		ELF64_ST_INFO(STB_WEAK, STT_FUNC);
	test_elf_add(&elf, "label", 0, 0);
	_cleanup_(file_unrefp) struct file *file = add(&elf);

	ck_assert_pstr_eq(in_code(file, 0).name, "malloc");
}
END_TEST

START_TEST(what_no_symbol_covers_is_an_offset)
{
	struct test_elf elf = { 0 };

	test_elf_add(&elf, "sizeless", 0, 0);
	test_elf_add(&elf, "next", 8, 1);
	test_elf_add(&elf, "beyond_its_section", 0x10, TEST_TEXT_SIZE);
	test_elf_add(&elf, "imported", 0x20, 16)->st_shndx = SHN_UNDEF;
	test_elf_add(&elf, "absolute", 0x30, 16)->st_shndx = SHN_ABS;
	test_elf_add(&elf, "per_thread", 0x40, 16)->st_info = ELF64_ST_INFO(STB_GLOBAL, STT_TLS);
	test_elf_add(&elf, "nameless", 0x50, 16)->st_name = 1 << 30;
	_cleanup_(file_unrefp) struct file *file = add(&elf);

	ck_assert_pstr_eq(in_code(file, 7).name, "sizeless");
	for (uint64_t at = 9; at < 0x70; at++)
		ck_assert_pstr_eq(in_code(file, at).name, NULL);
	ck_assert_str_eq(test_store_name(&test, file, 0x11), "app+0x211");
}
END_TEST

START_TEST(every_kind_of_frame_has_its_name)
{
	_cleanup_(buffer_done) struct buffer name = { 0 };
	struct test_elf elf = { 0 };

	test_elf_add(&elf, "_ZN2ns4workEi", 0, 16);
	_cleanup_(file_unrefp) struct file *file = add(&elf);
	_cleanup_(text_unrefp) struct text *text = pool_text(test.pool, "JS:a/b", 6);
	_cleanup_(function_unrefp) struct runtime_function *jit = pool_jit_function(text);
	const struct frame frames[] = {
		{ file, 0x201, FRAME_FILE },	   { file, 0x1201, FRAME_INFERRED },
		{ file, 0x1201, FRAME_FILE },	   { NULL, 0, FRAME_SYMBOLIC, jit },
		{ NULL, 0x7000, FRAME_ANONYMOUS }, { NULL, 0xff00, FRAME_KERNEL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		ck_assert_int_eq(symbolizer_display_name(symbolizer, &frames[i], &name), 0);
		buffer_puts(&name, ";");
	}
	ck_assert_str_eq(buffer_string(&name), "ns::work;ns::work [inferred];app+0x1201;JS:a/b;"
					       "[anon]+0x7000;[kernel]+0xff00;");
}
END_TEST

START_TEST(a_file_cut_anywhere_gives_no_symbol)
{
	_cleanup_(buffer_done) struct buffer image = test_elf_with("whole", 1);

	for (image.size--; image.size > 0; image.size -= MIN(image.size, 5)) {
		_cleanup_(file_unrefp) struct file *file = NULL;

		int r = test_store_add(&test, &image, &file);
		ck_assert(r == 0 || r == -ENOEXEC);
		ck_assert_pstr_eq(in_code(file, 0).name, NULL);
	}
}
END_TEST

START_TEST(a_file_that_shrinks_while_it_is_read_gives_no_entry)
{
	_cleanup_(buffer_done) struct buffer image = test_elf_with("whole", 1), entry = { 0 };
	_cleanup_close_ int fd = file_with(image.data, image.size);
	_cleanup_(elf_file_done) struct elf_file elf = { 0 };

	ck_assert_int_eq(elf_file_open(fd, &elf), 0);
	ck_assert_int_eq(ftruncate(fd, (off_t)image.size - (_i ? 20 : 3)), 0);
	ck_assert_int_eq(extract_elf(&elf, &(struct debug_file){ 0 }, &(struct object){ 0 },
				     entry_output_to_buffer(&entry)),
			 -ENOEXEC);
}
END_TEST

START_TEST(a_small_cache_gives_the_same_answers)
{
	_cleanup_(buffer_done) struct buffer a = test_elf_with("a", 1), b = test_elf_with("b", 2);
	_cleanup_(file_unrefp) struct file *first = NULL, *second = NULL;

	ck_assert_int_eq(test_store_add(&test, &a, &first), 0);
	ck_assert_int_eq(test_store_add(&test, &b, &second), 0);
	symbolizer_set_cache_size(symbolizer, 1);
	for (int i = 0; i < 3; i++) {
		ck_assert_pstr_eq(in_code(first, 0).name, "a");
		ck_assert_pstr_eq(in_code(second, 0).name, "b");
	}
	ck_assert_int_eq(unlink(test_store_path(&test, store_path(first->object).text)), 0);
	ck_assert_msg(!in_code(first, 0).name, "the first table was never dropped");
}
END_TEST

static int open_nothing(void *context _unused_, const char *path _unused_)
{
	return -ENOENT;
}

static int find_image(void *image, enum wanted_file wanted _unused_, const uint8_t *id _unused_,
		      size_t size _unused_)
{
	return file_with(((struct buffer *)image)->data, ((struct buffer *)image)->size);
}

START_TEST(a_finder_is_believed_only_with_the_right_build_id)
{
	_cleanup_(buffer_done) struct buffer image = test_elf_with("stored", 1);
	_cleanup_(buffer_done) struct buffer offered = test_elf_with("found", (uint8_t)_i);
	_cleanup_(file_unrefp) struct file *file = NULL;

	ck_assert_int_eq(test_store_add(&test, &image, &file), 0);
	ck_assert_int_eq(unlink(test_store_path(&test, store_path(file->object).text)), 0);
	const struct debug_finder finder = { open_nothing, find_image, &offered };
	symbolizer_set_finder(symbolizer, &finder, LINE_READER_MEMORY);
	ck_assert_pstr_eq(in_code(file, 0).name, _i == 1 ? "found" : NULL);
}
END_TEST

static void assert_demangles(const char *link_name, const char *expected)
{
	_cleanup_(buffer_done) struct buffer name = { 0 };

	buffer_put_demangled(&name, link_name);
	ck_assert_str_eq(buffer_string(&name), expected);
}

START_TEST(names_are_demangled_without_parameters_or_hashes)
{
	assert_demangles("_ZNSt6vectorIiSaIiEE9push_backERKi",
			 "std::vector<int, std::allocator<int> >::push_back");
	assert_demangles("_ZN2ns4workEi.cold", "ns::work");
	assert_demangles("_Znwm@plt", "operator new@plt");
	assert_demangles("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	assert_demangles("_RNvCs1234_7mycrate4main", "mycrate::main");
	assert_demangles("_Zebra", "_Zebra");
	assert_demangles("main.(*T).Run", "main.(*T).Run");
}
END_TEST

START_TEST(a_name_that_doubles_at_every_step_stays_mangled)
{
	_cleanup_(buffer_done) struct buffer name = { 0 };

	buffer_puts(&name, "_Z1fI1AIiiE");
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		buffer_printf(&name, "S0_IS%c_S%c_E", *digit, *digit);
	buffer_puts(&name, "Evv");
	assert_demangles(buffer_string(&name), (char *)name.data);
	assert_demangles("_Z1fI1AIiiES0_IS1_S1_EEvv",
			 "f<A<int, int>, A<A<int, int>, A<int, int> > >");
}
END_TEST

static int produce_kernel(void *symbols, struct entry_output output)
{
	return extract_kernel(symbols, output);
}

START_TEST(kernel_functions_end_where_the_next_symbol_begins)
{
	static const char text[] = "0000000000000000 A fixed_percpu_data\n"
				   "ffffffff81000000 T _stext\n"
				   "ffffffff81000000 T startup\n"
				   "ffffffff81000100 t helper\n"
				   "ffffffff81002000 T _etext\n"
				   "ffffffff82000000 D jiffies\n"
				   "ffffffffc0001040 t last\t[one]\n"
				   "ffffffffc0001000 t first\t[one]\n"
				   "ffffffffc0005000 t bpf_prog_1\t[bpf]\n"
				   "ffffffffc0009000 t other\t[two]\n";
	_cleanup_(kernel_symbols_done) struct kernel_symbols symbols = { 0 };
	_cleanup_close_ int fd = file_with(text, strlen(text));
	_cleanup_(file_unrefp) struct file *file =
		pool_file(test.pool, "k", 1, (struct file_id){ 0 });

	ck_assert_int_eq(kernel_symbols_read(fd, &symbols), 0);
	ck_assert_int_eq(store_add(test.store, &symbols.object, produce_kernel, &symbols), 0);
	ck_assert_int_eq(file_set_object(file, &symbols.object), 0);
	ck_assert_pstr_eq(look_up(file, FRAME_KERNEL, 0xffffffff810000ff).name, "startup");
	ck_assert_pstr_eq(look_up(file, FRAME_KERNEL, 0xffffffff81001fff).name, "helper");
	ck_assert_pstr_eq(look_up(file, FRAME_KERNEL, 0xffffffff81002000).name, NULL);
	ck_assert_pstr_eq(look_up(file, FRAME_KERNEL, 0xffffffffc000103f).name, "first");
	ck_assert_pstr_eq(look_up(file, FRAME_KERNEL, 0xffffffffc0001fff).name, "last");
	ck_assert_pstr_eq(look_up(file, FRAME_KERNEL, 0xffffffffc0005000).name, NULL);
	ck_assert_pstr_eq(look_up(file, FRAME_KERNEL, 0xffffffffc0009000).name, "other");
}
END_TEST

START_TEST(hidden_kernel_addresses_give_no_table)
{
	static const char text[] = "0000000000000000 T _stext\n0000000000000000 t helper\n";
	_cleanup_(kernel_symbols_done) struct kernel_symbols symbols = { 0 };
	_cleanup_close_ int fd = file_with(text, strlen(text));

	ck_assert_int_eq(kernel_symbols_read(fd, &symbols), -ENODATA);
}
END_TEST

static void assert_jit_map_says(const char *text, const char *expected)
{
	_cleanup_(buffer_done) struct buffer said = { 0 };
	struct cursor cursor = cursor_over(text, strlen(text));

	for (struct jit_function function; jit_map_next(&cursor, &function);)
		buffer_printf(&said, "%jx-%jx %.*s;", function.start, function.end,
			      (int)function.name_size, function.name);
	ck_assert_str_eq(buffer_string(&said), expected);
}

START_TEST(a_jit_map_reads_the_same_however_it_is_spelled)
{
	static const char *const spellings[] = {
		"7f00a0 1c void A.b(int, long)\n",
		"0x00000000007f00a0 0x000000000000001c void A.b(int, long)\n",
		"\357\273\2777F00A0 0X1C void A.b(int, long)\r\n",
		"\n  \n  7f00a0\t1c \t void A.b(int, long)  \n\n",
		"# a title\n7f00a0 1c void A.b(int, long)\n7f0100 10 half writ",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		assert_jit_map_says(spellings[i], "7f00a0-7f00bc void A.b(int, long);");
}
END_TEST

START_TEST(nonsense_in_a_jit_map_costs_only_its_line)
{
	assert_jit_map_says("10 0 empty\n10 8\n10 8 \n10 -8 negative\n1g 8 letter\n"
			    "10000000000000000 8 long\nffffffffffffffff 8 wraps\n"
			    "10 ffffffffff vast\n20 8 good\n",
			    "20-28 good;");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_loop_test(tests, each_byte_has_its_innermost_symbol_or_none, 0, 10);
	tcase_add_test(tests, a_table_too_large_for_one_pass_loses_nothing);
	tcase_add_test(tests, the_name_that_people_call_wins_among_aliases);
	tcase_add_test(tests, what_no_symbol_covers_is_an_offset);
	tcase_add_test(tests, every_kind_of_frame_has_its_name);
	tcase_add_test(tests, a_file_cut_anywhere_gives_no_symbol);
	tcase_add_loop_test(tests, a_file_that_shrinks_while_it_is_read_gives_no_entry, 0, 2);
	tcase_add_test(tests, a_small_cache_gives_the_same_answers);
	tcase_add_loop_test(tests, a_finder_is_believed_only_with_the_right_build_id, 0, 3);
	tcase_add_test(tests, names_are_demangled_without_parameters_or_hashes);
	tcase_add_test(tests, a_name_that_doubles_at_every_step_stays_mangled);
	tcase_add_test(tests, kernel_functions_end_where_the_next_symbol_begins);
	tcase_add_test(tests, hidden_kernel_addresses_give_no_table);
	tcase_add_test(tests, a_jit_map_reads_the_same_however_it_is_spelled);
	tcase_add_test(tests, nonsense_in_a_jit_map_costs_only_its_line);
}
