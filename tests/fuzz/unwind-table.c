/* The input is an ELF file. Every offset in it is asked for its rule, whose expressions are run. */
#include "fuzz.h"
#include "symbols/elf-open.h"
#include "unwind/table.h"

#define OFFSETS_MAX 4096

static void run_expression(const struct unwind_table *table, int32_t position)
{
	static const uint64_t words[32] = { 1, 2, 3 };
	const struct stack_copy copy = { 0, (const uint8_t *)words, sizeof(words), 8 };
	const struct registers registers = { .known = UINT32_MAX };
	uint64_t value = 0;

	expression_evaluate(unwind_table_expression(table, position), &registers, &copy, &value,
			    &value);
}

static void check_rule(const struct unwind_table *table, const struct rule *rule)
{
	FUZZ_ASSERT(rule && rule->kind <= RULE_SKIP);
	FUZZ_ASSERT(rule->n_recoveries <= architecture.n_registers);
	if (rule->cfa_register == CFA_BY_EXPRESSION)
		run_expression(table, rule->cfa_operand);
	for (unsigned i = 0; i < rule->n_recoveries; i++) {
		FUZZ_ASSERT(rule->recoveries[i].target < architecture.n_registers);
		if (rule->recoveries[i].kind >= RECOVER_AT_EXPRESSION)
			run_expression(table, rule->recoveries[i].operand);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(unwind_table_freep) struct unwind_table *table = NULL;
	_cleanup_close_ int fd = fuzz_file(data, size);
	_cleanup_(elf_file_done) struct elf_file file = { 0 };
	struct code_position position;

	if (elf_file_open(fd, &file) < 0 ||
	    unwind_table_load(&file, &(struct debug_file){ 0 }, &table) < 0)
		return 0;
	for (uint64_t offset = 0; offset < MIN(size, OFFSETS_MAX); offset += 3) {
		check_rule(table, unwind_table_rule(table, offset));
		unwind_table_code_below(table, offset, offset % 2, 16, &position);
	}
	return 0;
}
