/*
 * The input is a question, and then the memory of a Node.js process. It is walked three times: with
 * empty caches, with full ones, and once the process has ended.
 */
#include <elf.h>
#include <errno.h>

#include "fuzz.h"
#include "runtimes/runtime.h"

/* The memory is at two addresses. It is shifted at the second, so that a page starts otherwise. */
#define VIEW_SIZE (256 * KIB)
#define HEAP_ADDRESS VIEW_SIZE
#define BUILTINS_ADDRESS (2 * VIEW_SIZE)
#define BUILTINS_SHIFT 16
#define STACK_ADDRESS (4 * VIEW_SIZE)
#define IMAGE_ADDRESS (8 * VIEW_SIZE)

#define READS_MAX 40000

static const struct {
	const char *name;
	uint32_t value;
} variables[] = {
	{ "" },
	{ "_ZN2v88internal7Version6major_E" },
	{ "_ZN2v88internal7Version6minor_E" },
	{ "node_module_register" },
	{ "v8dbg_CodeKindBaseline", 11 },
	{ "v8dbg_DeoptimizationDataInliningPositionsIndex", 8 },
	{ "v8dbg_DeoptimizationDataLiteralArrayIndex", 3 },
	{ "v8dbg_TaggedSize", 8 },
	{ "v8dbg_class_BytecodeArray__data__uintptr_t", 64 },
	{ "v8dbg_class_InstructionStream__instruction_start__uintptr_t", 32 },
	{ "v8dbg_class_JSFunction__shared__SharedFunctionInfo", 32 },
	{ "v8dbg_class_Map__instance_type__uint16_t", 12 },
	{ "v8dbg_class_Script__name__Object", 16 },
	{ "v8dbg_class_Script__source__Object", 8 },
	{ "v8dbg_class_SharedFunctionInfo__flags__int", 56 },
	{ "v8dbg_class_SharedFunctionInfo__name_or_scope_info__Object", 24 },
	{ "v8dbg_class_SharedFunctionInfo__script__Tagged_HeapObject_", 40 },
	{ "v8dbg_frametype_IrregexpFrame", 23 },
	{ "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE", 185 },
	{ "v8dbg_type_Code__CODE_TYPE", 186 },
	{ "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE", 153 },
	{ "v8dbg_type_InterpreterData__INTERPRETER_DATA_TYPE", 187 },
	{ "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE", 286 },
	{ "v8dbg_type_Script__SCRIPT_TYPE", 166 },
	{ "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", 288 },
};

#define N_VARIABLES ARRAY_SIZE(variables)

/* Its hash table has one chain. */
struct forged_image {
	uint32_t n_buckets, n_symbols, bucket, chain[N_VARIABLES];
	uint32_t values[N_VARIABLES];
	Elf64_Sym symbols[N_VARIABLES];
	char names[N_VARIABLES + 1][128];
};

struct forged_process {
	struct forged_image image;
	struct cursor memory;
	bool has_ended;
	size_t n_reads;
};

static struct image forge_image(struct remote *memory, struct forged_image *image, unsigned release)
{
	static const uint32_t releases[4][2] = { { 11, 3 }, { 12, 4 }, { 13, 6 }, { 14, 6 } };

	*image = (struct forged_image){ 1, N_VARIABLES, N_VARIABLES - 1 };
	for (uint32_t i = 1; i < N_VARIABLES; i++) {
		image->chain[i] = i - 1;
		image->values[i] = i <= 2 ? releases[release % 4][i - 1] : variables[i].value;
		image->symbols[i] = (Elf64_Sym){
			.st_name = i * (uint32_t)sizeof(image->names[i]),
			.st_shndx = 1,
			.st_value = offsetof(struct forged_image, values) + i * sizeof(uint32_t),
		};
		memcpy(image->names[i], variables[i].name, strlen(variables[i].name));
	}
	return (struct image){
		.memory = memory,
		.bias = IMAGE_ADDRESS,
		.symbols = IMAGE_ADDRESS + offsetof(struct forged_image, symbols),
		.names = IMAGE_ADDRESS + offsetof(struct forged_image, names),
		.hash_table = IMAGE_ADDRESS,
	};
}

static int read_memory(void *context, uint64_t address, void *to, size_t size)
{
	struct forged_process *process = context;
	struct cursor from = process->memory;

	FUZZ_ASSERT(++process->n_reads < READS_MAX);
	if (process->has_ended)
		return -ESRCH;
	if (address - IMAGE_ADDRESS < sizeof(process->image)) {
		from = cursor_over(&process->image, sizeof(process->image));
		cursor_take(&from, address - IMAGE_ADDRESS);
	} else if (address - HEAP_ADDRESS < 2 * VIEW_SIZE) {
		cursor_take(&from, address % VIEW_SIZE +
					   (address >= BUILTINS_ADDRESS ? BUILTINS_SHIFT : 0));
	} else {
		return -EFAULT;
	}
	memset(to, 0, size);
	cursor_copy(&from, to, MIN(size, cursor_left(&from)));
	return 0;
}

/* It points only into the stack, and nothing follows its end. */
static void check_answer(const struct walk_answer *answer)
{
	struct cursor items = cursor_over(answer->items.data, answer->items.size);
	size_t limit = answer->question->stack.size + 1;
	struct walk_item item = { WALK_RESUME };

	FUZZ_ASSERT(answer->items.size <= WALK_ANSWER_MAX);
	while (cursor_left(&items) > 0) {
		cursor_copy(&items, &item, sizeof(item));
		cursor_take(&items, item.name_size + item.source_size + 0U);
		FUZZ_ASSERT(!items.failed && (item.kind < WALK_RESUME || cursor_left(&items) == 0));
		FUZZ_ASSERT(item.pc_offset < limit && item.frame_pointer_offset < limit &&
			    item.stack_pointer_offset <= limit);
	}
	FUZZ_ASSERT(item.kind >= WALK_RESUME || answer->is_full);
}

static struct cursor take_part(struct cursor *input)
{
	uint64_t size = cursor_le(input, 2);

	size = MIN(size, cursor_left(input));
	return cursor_over(cursor_take(input, size), size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const unsigned registers[] = { 6, 9, 12 };
	struct cursor input = cursor_over(data, size);
	struct forged_process process = { 0 };
	struct remote memory = { read_memory, &process };
	const struct image image = forge_image(&memory, &process.image, cursor_byte(&input));
	struct walk_question question = { .interrupted = cursor_byte(&input) & 1 };
	void *state;

	question.pc = cursor_u32(&input);
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		registers_set(&question.registers, registers[i], cursor_u32(&input));

	struct cursor stack = take_part(&input);
	question.stack = (struct stack_copy){ STACK_ADDRESS, stack.at, cursor_left(&stack),
					      sizeof(uint64_t) };
	question.captured = take_part(&input);
	process.memory = input;

	FUZZ_ASSERT(runtime_node.open(&image, &state) == 0);
	for (unsigned round = 0; round < 3; round++) {
		struct walk_answer answer = { &question };

		process.n_reads = 0;
		process.has_ended = round == 2;
		question.time += 3000000000;
		runtime_node.walk(state, &question, &answer);
		check_answer(&answer);
		buffer_done(&answer.items);
	}
	runtime_node.close(state);
	return 0;
}
