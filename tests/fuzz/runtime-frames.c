/*
 * What the recorder itself takes from a runtime. The input is, in turn, a file's image, a capture
 * of Python's frames over a native stack, and a reader's answer.
 */
#include "fuzz.h"
#include "runtimes/answer.h"
#include "runtimes/python-frames.h"
#include "runtimes/table.h"

#define STACK_POINTER 0x7000

static int read_input(void *input, uint64_t address, void *to, size_t size)
{
	struct cursor bytes = *(struct cursor *)input;

	cursor_take(&bytes, address);
	cursor_copy(&bytes, to, size);
	return bytes.failed ? -EFAULT : 0;
}

static void take_as_image(struct cursor input)
{
	struct remote memory = { read_input, &input };
	struct image image;

	if (!image_open(&memory, 0, &image))
		return;
	for (enum language language = 0; language < LANGUAGE_COUNT; language++) {
		struct runtime_build build = { 0 };

		if (runtime_of(language) && runtime_of(language)->recognize(&image, &build))
			FUZZ_ASSERT(build.state < RUNTIME_STATE_COUNT &&
				    build.capture.kind < CAPTURE_KIND_COUNT &&
				    memchr(build.version, '\0', sizeof(build.version)));
	}
}

/* The native frames that are not the loop's must all stay, and in their order. */
static void take_as_capture(struct cursor input, struct frame_maker *maker, struct file *file)
{
	static struct raw_capture capture;
	static struct frame_list list;
	const struct interpreter_loop loop = { file, 0, 1 };
	size_t n_others = 0;

	list.depth = cursor_byte(&input) * 4U % FRAME_LIST_ROOM + 1;
	list.whole = cursor_byte(&input) & 1;
	list.ran_out = false;

	uint64_t loops = cursor_u64(&input);
	for (size_t i = 0; i < list.depth; i++) {
		bool is_loop = loops >> i % 64 & 1;

		list.frames[i] = (struct frame){ is_loop ? file : NULL, is_loop ? 0 : n_others++,
						 is_loop ? FRAME_FILE : FRAME_ANONYMOUS };
		list.stack_pointers[i] = STACK_POINTER + 64 * i;
	}
	capture.sp = STACK_POINTER;
	capture.size = (uint32_t)MIN(cursor_left(&input), sizeof(capture.bytes));
	cursor_copy(&input, capture.bytes, capture.size);
	FUZZ_ASSERT(python_frames_splice(&capture, loop, maker, &list) == 0);
	FUZZ_ASSERT(list.depth <= FRAME_LIST_ROOM);

	size_t found = 0;
	for (size_t i = 0; i < list.depth; i++)
		if (list.frames[i].kind == FRAME_ANONYMOUS)
			FUZZ_ASSERT(list.frames[i].address == found++);
	FUZZ_ASSERT(found == n_others || list.ran_out);
}

static void take_as_answer(struct cursor input, struct frame_maker *maker)
{
	const struct stack_copy copy = { STACK_POINTER, input.at, cursor_left(&input), 8 };
	struct registers registers = { 0 };
	const struct frame frame = { NULL, 1, FRAME_ANONYMOUS };
	const struct unwind_point point = { &frame, 1, true, &registers, &copy };
	frame_array frames = { 0 };
	struct language_run run;

	registers_set(&registers, architecture.stack_pointer, STACK_POINTER);
	int r = answer_decode(&(struct answer){ input, false, LANGUAGE_JAVA }, &point, maker,
			      &frames, &run);
	FUZZ_ASSERT(r >= 0);
	FUZZ_ASSERT(r == 0 || (run.n <= STACK_DEPTH_MAX &&
			       (run.end != RUN_RESUMES || run.stack_pointer > STACK_POINTER)));
	free(frames.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	_cleanup_(frame_maker_done) struct frame_maker maker = { pool };
	_cleanup_(file_unrefp) struct file *file =
		pool_file(pool, "python", 6, (struct file_id){ 0 });

	take_as_image(cursor_over(data, size));
	take_as_capture(cursor_over(data, size), &maker, file);
	take_as_answer(cursor_over(data, size), &maker);
	return 0;
}
