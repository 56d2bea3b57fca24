#include "unwind/undescribed.h"

#include <stdlib.h>

#include "base/io.h"
#include "symbols/source.h"
#include "unwind/x86-instruction.h"

#define SEARCHED_SIZE_MAX (16 * KIB)
#define PIECES_MAX (4 * (size_t)UNDESCRIBED_FUNCTIONS_MAX)
#define NEVER UINT32_MAX

#define REX_B 0x41
#define REX_W 0x48
#define PUSH 0x50
#define PUSHES_MAX 16

struct symbol_sieve {
	const struct eh_frame *frames;
	undescribed_list *list;
};

static void list_done(undescribed_list *list)
{
	free(list->items);
}

static int gather(void *context, const struct raw_symbol *symbol)
{
	const struct symbol_sieve *sieve = context;
	struct undescribed_function function = { symbol->address, symbol->size };
	struct eh_entry entry;
	uint64_t next;

	if (symbol->is_data || symbol->may_be_label ||
	    sieve->list->n == UNDESCRIBED_FUNCTIONS_MAX ||
	    (eh_frame_find(sieve->frames, symbol->address, &entry, &next) &&
	     symbol->address < entry.end))
		return 0;
	function.size = (uint32_t)MIN(function.size, next - function.start);
	return array_push(sieve->list, function);
}

static int compare_starts(const void *first, const void *second)
{
	const struct undescribed_function *a = first, *b = second;

	return COMPARE(a->start, b->start) ?: COMPARE(a->size, b->size);
}

/* The instruction has two encodings, and a prefix in 64-bit code. */
static uint32_t find_frame_setup(const uint8_t *code, size_t size, bool is_64)
{
	for (size_t i = is_64; i + 1 < size; i++)
		if (((code[i] == 0x89 && code[i + 1] == 0xe5) ||
		     (code[i] == 0x8b && code[i + 1] == 0xec)) &&
		    (!is_64 || code[i - 1] == REX_W))
			return (uint32_t)(i - is_64);
	return NEVER;
}

static int add_x86(undescribed_list *list, struct undescribed_function function,
		   const uint8_t *code, size_t size, bool is_64)
{
	memcpy(function.code, code, MIN(size, PROLOGUE_SIZE));
	function.frame_set_at = find_frame_setup(code, size, is_64);
	return array_push(list, function);
}

static int add_aarch64(undescribed_list *list, uint64_t start, const uint32_t *code, size_t n)
{
	_cleanup_free_ struct aarch64_frame *frames = calloc(n + 1, sizeof(*frames));
	if (!frames)
		return -ENOMEM;

	aarch64_trace_frames(code, n, frames);
	for (size_t i = 0, end = 0; i < n && list->n < PIECES_MAX; i = end) {
		while (end < n && memcmp(&frames[i], &frames[end], sizeof(*frames)) == 0)
			end++;

		struct undescribed_function piece = {
			.start = start + i * AARCH64_INSTRUCTION_SIZE,
			.size = (uint32_t)(end - i) * AARCH64_INSTRUCTION_SIZE,
			.frame = frames[i],
		};
		/* A handler returns to its start, and a return address is looked up a byte lower.
		 */
		if (piece.frame.kind == AARCH64_SIGNAL_RETURN) {
			size_t last = list->n - 1;

			if (list->n &&
			    list->items[last].start + list->items[last].size == piece.start)
				list->items[last].size--;
			piece.start--;
			piece.size++;
		}
		if (array_push(list, piece) < 0)
			return -ENOMEM;
	}
	return 0;
}

int undescribed_load(const struct elf_file *file, const struct elf_file *symbols,
		     const struct eh_frame *frames, undescribed_list *list)
{
	_cleanup_(symbol_source_done) struct symbol_source source = { 0 };
	_cleanup_(list_done) undescribed_list found = { 0 };
	uint32_t code[SEARCHED_SIZE_MAX / sizeof(uint32_t)];

	symbol_source_from_table(symbols,
				 elf_section_of_type(symbols, SHT_SYMTAB) ? SHT_SYMTAB : SHT_DYNSYM,
				 &source);
	if (symbol_source_visit(&source, gather, &(struct symbol_sieve){ frames, &found }) ==
	    -ENOMEM)
		return -ENOMEM;
	array_sort(&found, compare_starts);
	for (size_t i = 0; i < found.n; i++) {
		struct undescribed_function function = found.items[i];
		uint64_t offset;

		if (i + 1 < found.n)
			function.size = (uint32_t)MIN(function.size,
						      found.items[i + 1].start - function.start);
		ssize_t n = layout_code_offset(&file->layout, function.start, &offset)
				    ? pread_all(file->fd, code, MIN(function.size, sizeof(code)),
						offset)
				    : 0;
		if (n <= 0)
			continue;

		int r = file->machine == EM_AARCH64
				? add_aarch64(list, function.start, code, (size_t)n / sizeof(*code))
				: add_x86(list, function, (uint8_t *)code, (size_t)n, file->is_64);
		if (r < 0)
			return r;
	}
	return 0;
}

struct prologue {
	int32_t frame_size;
	size_t n_pushes;
	struct recovery pushes[PUSHES_MAX];
};

/* Takes one instruction, if it is a push or a subtraction from the stack pointer. */
static bool take_stack_instruction(struct cursor *code, const struct architecture *machine,
				   struct prologue *prologue)
{
	static const uint8_t dwarf_numbers[] = { 0, 2, 1,  3,  7,  6,  4,  5,
						 8, 9, 10, 11, 12, 13, 14, 15 };
	bool is_64 = machine->word_size == 8;
	uint8_t opcode = cursor_byte(code), prefix = 0;

	if (is_64 && (opcode == REX_B || opcode == REX_W)) {
		prefix = opcode;
		opcode = cursor_byte(code);
	}
	if ((opcode & ~7) == PUSH && prologue->n_pushes < PUSHES_MAX) {
		unsigned number = (opcode & 7) + (prefix == REX_B ? 8 : 0);

		prologue->frame_size += machine->word_size;
		prologue->pushes[prologue->n_pushes++] =
			(struct recovery){ is_64 ? dwarf_numbers[number] : (uint16_t)number,
					   RECOVER_AT_OFFSET,
					   -prologue->frame_size - machine->call_size };
		return true;
	}
	if ((opcode != 0x83 && opcode != 0x81) || cursor_byte(code) != 0xec)
		return false;

	int64_t size = cursor_signed_le(code, opcode == 0x83 ? 1 : 4);
	if (code->failed || size < 0 || size > (int64_t)MIB)
		return false;
	prologue->frame_size += (int32_t)size;
	return true;
}

/* Compilers put other work between the pushes. */
static bool take_instruction(struct cursor *code, const struct architecture *machine,
			     struct prologue *prologue)
{
	struct cursor other = *code;

	if (x86_take_instruction(&other, machine->word_size == 8) >> X86_STACK_POINTER & 1)
		return take_stack_instruction(code, machine, prologue);
	*code = other;
	return !other.failed;
}

static void function_rule(const struct undescribed_function *function,
			  const struct architecture *machine, uint64_t distance, struct rule *ret)
{
	struct cursor code = cursor_over(function->code, PROLOGUE_SIZE);
	struct prologue prologue = { 0 };
	uint32_t saved = 0;

	if (function->frame_set_at < PROLOGUE_SIZE && distance > function->frame_set_at) {
		*ret = (struct rule){ .kind = RULE_UNKNOWN, .has_frame_pointer = true };
		return;
	}
	while ((uint64_t)(code.at - function->code) < distance &&
	       take_instruction(&code, machine, &prologue))
		;
	rule_set_frame_size(ret, machine, prologue.frame_size);
	ret->kind = RULE_GUESS;
	/* It may be on a path that has set up a frame. */
	ret->has_frame_pointer =
		function->frame_set_at != NEVER && distance > function->frame_set_at;
	for (const struct recovery *push = prologue.pushes;
	     push < prologue.pushes + prologue.n_pushes; push++) {
		if ((machine->callee_saved & ~saved) >> push->target & 1)
			rule_add(ret, push->target, push->kind, push->operand);
		saved |= 1U << push->target;
	}
}

static int compare_to_function(const void *key, const void *item)
{
	const struct undescribed_function *function = item;
	uint64_t address = *(const uint64_t *)key;

	return address < function->start ? -1 : address - function->start >= function->size;
}

bool undescribed_rule(const undescribed_list *list, const struct architecture *machine,
		      uint64_t address, struct rule *ret)
{
	const struct undescribed_function *function =
		list->n ? bsearch(&address, list->items, list->n, sizeof(*function),
				  compare_to_function)
			: NULL;

	if (function && machine->elf_machine == EM_AARCH64)
		aarch64_frame_rule(&function->frame, machine, ret);
	else if (function)
		function_rule(function, machine, address - function->start, ret);
	return function;
}
