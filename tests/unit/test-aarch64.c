/* What mmapd reads from aarch64 instructions, against what the toolchain says of them. */
#include <fcntl.h>

#include "base/io.h"
#include "decode/aarch64-access.h"
#include "symbols/elf-open.h"
#include "unit.h"
#include "unwind/aarch64-frames.h"
#include "unwind/program.h"

#ifdef __aarch64__
#define LIBC "/lib/aarch64-linux-gnu/libc.so.6"
#else
#define LIBC "/usr/aarch64-linux-gnu/lib/libc.so.6"
#endif

static const struct architecture aarch64 = {
	.word_size = 8,
	.n_registers = 32,
	.stack_pointer = 31,
	.frame_pointer = 29,
	.return_address = 30,
};

struct tally {
	size_t all, derived, wrong;
};

static int32_t link_slot(const struct rule *rule)
{
	for (unsigned i = 0; i < rule->n_recoveries; i++)
		if (rule->recoveries[i].target == aarch64.return_address)
			return rule->recoveries[i].operand;
	return 0;
}

/* A table may note a store or a load late, as long as the register and its slot are alike. */
static bool agrees(const struct aarch64_frame *frame, const struct rule *told)
{
	int32_t slot = link_slot(told);

	if (told->cfa_register == aarch64.frame_pointer)
		return frame->frame_pointer_at == -told->cfa_operand && frame->link_at == slot;
	return frame->size == told->cfa_operand &&
	       (frame->link_at == slot || (!frame->has_lost_link && !(slot && frame->link_at)));
}

static void compare(const struct elf_file *file, const struct eh_frame *table,
		    const struct eh_entry *entry, struct tally *tally)
{
	static uint32_t code[AARCH64_INSTRUCTIONS_MAX];
	static struct aarch64_frame frames[AARCH64_INSTRUCTIONS_MAX];
	size_t n = MIN((entry->end - entry->start) / sizeof(*code), ARRAY_SIZE(code));
	uint64_t offset;

	ck_assert(layout_code_offset(&file->layout, entry->start, &offset));
	ck_assert_int_eq(pread_all(file->fd, code, n * sizeof(*code), offset), n * sizeof(*code));
	aarch64_trace_frames(code, n, frames);
	for (size_t i = 0; i < n; i++) {
		union rule_buffer told, derived;

		eh_frame_rule(table, &aarch64, entry, entry->start + i * sizeof(*code), &told.rule);
		aarch64_frame_rule(&frames[i], &aarch64, &derived.rule);
		if (told.rule.kind != RULE_CALL)
			continue;
		tally->all++;
		tally->derived += derived.rule.kind == RULE_GUESS;
		tally->wrong += derived.rule.kind == RULE_GUESS && !agrees(&frames[i], &told.rule);
	}
}

START_TEST(frames_of_libc_are_as_its_table_says)
{
	_cleanup_close_ int fd = open(LIBC, O_RDONLY | O_CLOEXEC);
	_cleanup_(elf_file_done) struct elf_file file = { 0 };
	_cleanup_(eh_frame_done) struct eh_frame table = { 0 };
	struct tally tally = { 0 };
	struct eh_entry entry;

	ck_assert_msg(fd >= 0, "install libc6-arm64-cross");
	ck_assert_int_eq(elf_file_open(fd, &file), 0);
	ck_assert_int_eq(eh_frame_load(&file, &table), 0);
	for (uint64_t address = 0, next = 0; next != UINT64_MAX; address = next)
		if (eh_frame_find(&table, address, &entry, &next))
			compare(&file, &table, &entry, &tally);
	ck_assert_uint_gt(tally.all, 100000);
	/* Jump tables and exceptions lead to the rest. */
	ck_assert_uint_gt(tally.derived, tally.all / 10 * 8);
	ck_assert_uint_eq(tally.wrong, 0);
}
END_TEST

START_TEST(an_instruction_tells_a_write_from_a_read)
{
	/* As the assembler encodes them. */
	static const struct {
		uint32_t instruction;
		enum memory_access access;
	} cases[] = {
		{ 0xa9000440, ACCESS_WRITE },	/* stp */
		{ 0xa9c10440, ACCESS_READ },	/* ldp */
		{ 0x69400440, ACCESS_READ },	/* ldpsw */
		{ 0xac810440, ACCESS_WRITE },	/* stp */
		{ 0x3d800020, ACCESS_WRITE },	/* str */
		{ 0x3dc00020, ACCESS_READ },	/* ldr */
		{ 0x38226820, ACCESS_WRITE },	/* strb */
		{ 0x39800020, ACCESS_READ },	/* ldrsb */
		{ 0xb9800420, ACCESS_READ },	/* ldrsw */
		{ 0xf8000820, ACCESS_WRITE },	/* sttr */
		{ 0xf8400820, ACCESS_READ },	/* ldtr */
		{ 0x885ffc20, ACCESS_READ },	/* ldaxr */
		{ 0x8802fc20, ACCESS_WRITE },	/* stlxr */
		{ 0xc89ffc20, ACCESS_WRITE },	/* stlr */
		{ 0xc8dffc20, ACCESS_READ },	/* ldar */
		{ 0xc8e0fc41, ACCESS_WRITE },	/* casal */
		{ 0x48607c82, ACCESS_WRITE },	/* caspa */
		{ 0xb8e00041, ACCESS_WRITE },	/* ldaddal */
		{ 0xf8208041, ACCESS_WRITE },	/* swp */
		{ 0xf8bfc020, ACCESS_READ },	/* ldapr */
		{ 0xf8200420, ACCESS_READ },	/* ldraa */
		{ 0x58000000, ACCESS_READ },	/* ldr */
		{ 0x4c9f7020, ACCESS_WRITE },	/* st1 */
		{ 0x4c407020, ACCESS_READ },	/* ld1 */
		{ 0xd50b7423, ACCESS_WRITE },	/* dc */
		{ 0xe400e000, ACCESS_WRITE },	/* st1b */
		{ 0xa400a000, ACCESS_READ },	/* ld1b */
		{ 0xd9000020, ACCESS_WRITE },	/* stlur */
		{ 0x99800020, ACCESS_READ },	/* ldapursw */
		{ 0xf907fc20, ACCESS_WRITE },	/* str */
		{ 0xf9600420, ACCESS_READ },	/* ldr */
		{ 0xf9200420, ACCESS_WRITE },	/* str */
		{ 0x91000400, ACCESS_UNKNOWN }, /* add */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(aarch64_access(cases[i].instruction) == cases[i].access, "%08x",
			      cases[i].instruction);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, an_instruction_tells_a_write_from_a_read);
	tcase_add_test(tests, frames_of_libc_are_as_its_table_says);
}
