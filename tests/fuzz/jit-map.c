/* The input is a JIT map. Read as it grows, it must give the same functions as when read whole. */
#include "symbols/jit-map.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "fuzz.h"
#include "runtimes/jit-file.h"

static void list_functions(const uint8_t *text, size_t size, struct buffer *list)
{
	struct cursor cursor = cursor_over(text, size);

	for (struct jit_function function; jit_map_next(&cursor, &function);) {
		FUZZ_ASSERT(function.start < function.end);
		FUZZ_ASSERT(function.name_size > 0 && function.name_size <= JIT_NAME_MAX);
		buffer_put_le(list, function.start, 8);
		buffer_put_le(list, function.end, 8);
		buffer_append(list, function.name, function.name_size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_done) struct buffer whole = { 0 }, pieced = { 0 }, text = { 0 };
	_cleanup_close_ int fd = fuzz_file("", 0);
	struct jit_position position = { 0 };

	list_functions(data, size, &whole);
	for (size_t at = 0, piece; at < size; at += piece) {
		piece = MIN(size - at, size / 8 + 1);
		FUZZ_ASSERT(write_all(fd, data + at, piece) == 0);
		text.size = 0;
		FUZZ_ASSERT(jit_file_read(fd, 0, &position, &text) == 0);
		list_functions(text.data, text.size, &pieced);
	}
	FUZZ_ASSERT(whole.size == pieced.size);
	FUZZ_ASSERT(whole.size == 0 || memcmp(whole.data, pieced.data, whole.size) == 0);
	return 0;
}
