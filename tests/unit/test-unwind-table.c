/* The rules of real objects, with libdw as the oracle; and what damage does to a table. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <sys/mman.h>

#include "base/io.h"
#include "symbols/ehframe.h"
#include "symbols/elf-open.h"
#include "unit.h"
#include "unwind/table.h"

static struct buffer read_object(const char *path)
{
	struct buffer bytes = { 0 };

	ck_assert_int_eq(read_file_at(AT_FDCWD, path, GIB, &bytes), 0);
	return bytes;
}

static int load(const struct buffer *bytes, struct unwind_table **ret)
{
	_cleanup_close_ int fd = memfd_create("object", 0);
	_cleanup_(elf_file_done) struct elf_file file = { 0 };

	ck_assert_int_eq(write_all(fd, bytes->data, bytes->size), 0);
	return elf_file_open(fd, &file) < 0
		       ? -ENODATA
		       : unwind_table_load(&file, &(struct debug_file){ 0 }, ret);
}

static int note_library(struct dl_phdr_info *info, size_t size _unused_, void *context)
{
	const char **name = context;

	if (!strstr(info->dlpi_name, *name))
		return 0;
	*name = info->dlpi_name;
	return 1;
}

static const char *library(const char *name)
{
	ck_assert_int_eq(dl_iterate_phdr(note_library, &name), 1);
	return name;
}

static Elf64_Shdr *section(const struct buffer *bytes, const char *name)
{
	const Elf64_Ehdr *header = (void *)bytes->data;
	Elf64_Shdr *sections = (void *)(bytes->data + header->e_shoff);
	const char *names = (char *)bytes->data + sections[header->e_shstrndx].sh_offset;

	for (unsigned i = 0; i < header->e_shnum; i++)
		if (strcmp(names + sections[i].sh_name, name) == 0)
			return &sections[i];
	abort();
}

static const struct recovery *recovery_of(const struct rule *rule, unsigned target)
{
	for (unsigned i = 0; i < rule->n_recoveries; i++)
		if (rule->recoveries[i].target == target)
			return &rule->recoveries[i];
	return NULL;
}

static bool agrees(const struct rule *rule, Dwarf_Frame *frame)
{
	Dwarf_Op room[3], *ops;
	bool is_signal;
	size_t n;

	dwarf_frame_info(frame, NULL, NULL, &is_signal);
	dwarf_frame_register(frame, architecture.return_address, room, &ops, &n);
	if (n == 0 && ops)
		return rule->kind == RULE_ROOT;
	if (rule->kind != (is_signal ? RULE_SIGNAL : RULE_CALL))
		return false;

	dwarf_frame_cfa(frame, &ops, &n);
	if (n == 1 && ops[0].atom == DW_OP_bregx
		    ? rule->cfa_register != ops[0].number ||
			      rule->cfa_operand != (int64_t)ops[0].number2
		    : rule->cfa_register != CFA_BY_EXPRESSION)
		return false;

	for (unsigned i = 0; i < architecture.n_registers; i++) {
		const struct recovery *ours = recovery_of(rule, i);

		dwarf_frame_register(frame, (int)i, room, &ops, &n);
		bool at_offset = ops == room && n > 0 && ops[0].atom == DW_OP_call_frame_cfa &&
				 ops[n - 1].atom != DW_OP_stack_value;
		if (at_offset != (ours && ours->kind == RECOVER_AT_OFFSET) ||
		    (at_offset && ours->operand != (n == 1 ? 0 : (int64_t)ops[1].number)))
			return false;
	}
	return true;
}

START_TEST(rules_agree_with_libdw)
{
	const char *names[] = { "/libc.so", "/ld-linux", "/libdw" };
	_cleanup_(buffer_done) struct buffer bytes = read_object(library(names[_i]));
	_cleanup_(unwind_table_freep) struct unwind_table *table = NULL;
	const Elf64_Shdr *text = section(&bytes, ".text");
	size_t compared = 0;
	uint64_t seed = 1;

	ck_assert_int_eq(load(&bytes, &table), 0);
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory((char *)bytes.data, bytes.size);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);

	for (uint64_t at = 0; at < text->sh_size; at += 1 + random_below(&seed, 32)) {
		Dwarf_Frame *frame;

		if (dwarf_cfi_addrframe(cfi, text->sh_addr + at, &frame) != 0)
			continue;
		if (!agrees(unwind_table_rule(table, text->sh_offset + at), frame))
			ck_abort_msg("%s differs at %#" PRIx64, names[_i], text->sh_addr + at);
		free(frame);
		compared++;
	}
	ck_assert_uint_gt(compared, text->sh_size / 32);
	dwarf_cfi_end(cfi);
	elf_end(elf);
}
END_TEST

START_TEST(section_headers_are_not_needed)
{
	_cleanup_(buffer_done) struct buffer bytes = read_object(library("/ld-linux"));
	_cleanup_(unwind_table_freep) struct unwind_table *whole = NULL, *bare = NULL;
	Elf64_Shdr text = *section(&bytes, ".text");
	Elf64_Ehdr *header = (void *)bytes.data;

	ck_assert_int_eq(load(&bytes, &whole), 0);
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	ck_assert_int_eq(load(&bytes, &bare), 0);
	for (uint64_t at = text.sh_offset; at < text.sh_offset + text.sh_size; at += 101) {
		const struct rule *expected = unwind_table_rule(whole, at);

		ck_assert_mem_eq(unwind_table_rule(bare, at), expected, rule_size(expected));
	}
}
END_TEST

START_TEST(memory_stays_bounded_however_many_instructions_are_met)
{
	_cleanup_(buffer_done) struct buffer bytes = read_object(library("/libc.so"));
	_cleanup_(unwind_table_freep) struct unwind_table *table = NULL;
	uint64_t start = section(&bytes, ".text")->sh_offset;
	size_t largest = 0;

	ck_assert_int_eq(load(&bytes, &table), 0);
	size_t loaded = unwind_table_size(table);
	for (uint64_t i = 0; i < 3 * UNWIND_TABLE_RULES_MAX; i++) {
		unwind_table_rule(table, start + i);
		largest = MAX(largest, unwind_table_size(table));
	}
	ck_assert_uint_gt(largest, loaded);
	ck_assert_uint_lt(largest, loaded + 3 * MIB);
}
END_TEST

START_TEST(damage_costs_only_the_rules_that_it_touches)
{
	_cleanup_(buffer_done) struct buffer bytes = read_object(library("/ld-linux"));
	const Elf64_Shdr *text = section(&bytes, ".text"), *frames = section(&bytes, ".eh_frame");
	size_t calls = 0, dead_ends = 0, asked = 0;
	uint64_t seed = 2;

	for (int round = 0; round < 100; round++) {
		_cleanup_(unwind_table_freep) struct unwind_table *table = NULL;
		uint8_t *victim =
			bytes.data + frames->sh_offset + random_below(&seed, frames->sh_size - 8);
		uint8_t saved[8];

		memcpy(saved, victim, sizeof(saved));
		for (size_t i = 0; i < sizeof(saved); i++)
			victim[i] = (uint8_t)random_below(&seed, 256);
		ck_assert_int_eq(load(&bytes, &table), 0);
		for (uint64_t at = 0; at < text->sh_size; at += 211, asked++) {
			unsigned kind = unwind_table_rule(table, text->sh_offset + at)->kind;

			calls += kind == RULE_CALL;
			dead_ends += kind == RULE_DEAD_END;
		}
		memcpy(victim, saved, sizeof(saved));
	}
	ck_assert_uint_gt(dead_ends, 0);
	ck_assert_uint_gt(calls, asked / 2);
}
END_TEST

START_TEST(other_files_are_refused)
{
	_cleanup_(buffer_done) struct buffer bytes = read_object(library("/ld-linux"));
	Elf64_Ehdr *header = (void *)bytes.data;
	struct unwind_table *table = NULL;

	section(&bytes, ".eh_frame")->sh_size = EH_FRAME_SIZE_MAX + 1;
	ck_assert_int_eq(load(&bytes, &table), -EFBIG);
	header->e_machine = EM_RISCV;
	ck_assert_int_eq(load(&bytes, &table), -ENODATA);
	bytes.size = 10;
	ck_assert_int_eq(load(&bytes, &table), -ENODATA);
	ck_assert_ptr_null(table);
}
END_TEST

static bool evaluate(const uint8_t *block, size_t size, uint64_t *ret)
{
	static const uint64_t words[] = { 11, 22 };
	struct stack_copy copy = { 0x1000, (const uint8_t *)words, sizeof(words), 8 };
	struct registers registers = { 0 };

	registers_set(&registers, 7, 0x1010);
	return expression_evaluate(cursor_over(block, size), &registers, &copy, NULL, ret);
}

#define EVALUATE(ret, ...)                                                             \
	evaluate((const uint8_t[]){ sizeof((uint8_t[]){ __VA_ARGS__ }), __VA_ARGS__ }, \
		 1 + sizeof((uint8_t[]){ __VA_ARGS__ }), ret)

START_TEST(expressions_read_only_what_the_sample_has)
{
	uint64_t value = 0;

	ck_assert(EVALUATE(&value, DW_OP_breg7, 0x78 /* -8 */, DW_OP_deref, DW_OP_plus_uconst, 8));
	ck_assert_uint_eq(value, 30);
	ck_assert(EVALUATE(&value, DW_OP_const2s, 0xfe, 0xff, DW_OP_lit3, DW_OP_mul));
	ck_assert_int_eq((int64_t)value, -6);

	ck_assert(!EVALUATE(&value, DW_OP_breg7, 0x79 /* -7 */, DW_OP_deref));
	ck_assert(!EVALUATE(&value, DW_OP_breg6, 0));
	ck_assert(!EVALUATE(&value, DW_OP_lit1, DW_OP_plus));
	ck_assert(!EVALUATE(&value, DW_OP_lit1, DW_OP_skip, 0xfc, 0xff));
	ck_assert(!EVALUATE(&value, DW_OP_const8u, 1));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, rules_agree_with_libdw, 0, 3);
	tcase_add_test(tests, section_headers_are_not_needed);
	tcase_add_test(tests, memory_stays_bounded_however_many_instructions_are_met);
	tcase_add_test(tests, damage_costs_only_the_rules_that_it_touches);
	tcase_add_test(tests, other_files_are_refused);
	tcase_add_test(tests, expressions_read_only_what_the_sample_has);
}
