/*
 * The input is a thread's registers and stack, and then the memory of a JVM, which starts with its
 * library. The stack is walked as it is first seen, again later, and after the JVM has ended.
 */
#include <errno.h>

#include "base/clock.h"
#include "fuzz.h"
#include "runtimes/runtime.h"

#define MEMORY_START 0x100000
#define STACK_START 0x800000

struct forged_jvm {
	struct cursor memory;
	bool has_ended;
};

static int read_forged(void *context, uint64_t address, void *to, size_t size)
{
	const struct forged_jvm *jvm = context;
	struct cursor memory = jvm->memory;

	if (jvm->has_ended)
		return -ESRCH;
	cursor_take(&memory, address - MEMORY_START);
	cursor_copy(&memory, to, size);
	return memory.failed ? -EFAULT : 0;
}

static struct walk_question take_question(struct cursor *input)
{
	struct walk_question question = { .interrupted = cursor_byte(input) & 1 };

	question.pc = cursor_u64(input);
	for (unsigned i = 0; i < 16; i++)
		registers_set(&question.registers, i, cursor_u32(input));

	size_t size = cursor_le(input, 2);
	question.stack = (struct stack_copy){ STACK_START, cursor_take(input, size), size, 8 };
	return question;
}

static void check_answer(const struct walk_answer *answer)
{
	struct cursor items = cursor_over(answer->items.data, answer->items.size);
	struct walk_item item = { WALK_DEAD_END };

	for (bool has_ended = false; cursor_left(&items) > 0;
	     has_ended = item.kind >= WALK_RESUME) {
		FUZZ_ASSERT(!has_ended);
		cursor_copy(&items, &item, sizeof(item));
		cursor_take(&items, item.name_size + item.source_size + 0U);
		FUZZ_ASSERT(item.kind > WALK_INLINED || item.name_size > 0);
	}
	FUZZ_ASSERT(!items.failed);
	FUZZ_ASSERT(answer->is_full || item.kind >= WALK_RESUME);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct forged_jvm jvm = { cursor_over(data, size) };
	struct walk_question question = take_question(&jvm.memory);
	struct remote memory = { read_forged, &jvm };
	struct runtime_build build = { 0 };
	struct image image;
	void *state;

	if (jvm.memory.failed || !image_open(&memory, MEMORY_START, &image))
		return 0;
	runtime_java.recognize(&image, &build);
	FUZZ_ASSERT(memchr(build.version, '\0', sizeof(build.version)));
	if (runtime_java.open(&image, &state) < 0)
		return 0;
	for (unsigned round = 0; round < 3; round++) {
		struct walk_answer answer = { &question };

		question.time = clock_now();
		jvm.has_ended = round == 2;
		runtime_java.walk(state, &question, &answer);
		check_answer(&answer);
		buffer_done(&answer.items);
	}
	runtime_java.close(state);
	return 0;
}
