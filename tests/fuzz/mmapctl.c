#include "mmapctl.h"

#include <fcntl.h>
#include <stdarg.h>

#include "arguments.h"
#include "base/escape.h"

void fuzz_check_printable(const void *text, size_t size)
{
	const uint8_t *bytes = text;

	FUZZ_ASSERT(utf8_is_valid(text, size));
	for (size_t i = 0; i < size; i++)
		FUZZ_ASSERT(bytes[i] == '\n' || (bytes[i] >= ' ' && bytes[i] != 0x7f));
}

/* Only the streams are replaced. The descriptors stay, for libFuzzer and the sanitizers. */
static struct capture {
	FILE *original;
	char *text;
	size_t size;
} captured_out, captured_err;

static void capture(FILE **stream, struct capture *into)
{
	into->original = *stream;
	*stream = open_memstream(&into->text, &into->size);
	FUZZ_ASSERT(*stream);
}

static void release(FILE **stream, struct capture *from)
{
	FUZZ_ASSERT(fclose(*stream) == 0);
	*stream = from->original;
	fuzz_check_printable(from->text, from->size);
	free(from->text);
}

void fuzz_capture_start(void)
{
	capture(&stdout, &captured_out);
	capture(&stderr, &captured_err);
}

bool fuzz_capture_end(void)
{
	release(&stderr, &captured_err);
	release(&stdout, &captured_out);
	return captured_err.size > 0;
}

void fuzz_mmapctl(const char *dir, const char *format, ...)
{
	_cleanup_(invocation_done) struct invocation invocation = { 0 };
	_cleanup_close_ int home = open(".", O_PATH | O_CLOEXEC);
	char line[256], *words[FUZZ_WORDS_MAX + 1];
	va_list values;

	va_start(values, format);
	vsnprintf(line, sizeof(line), format, values);
	va_end(values);

	FUZZ_ASSERT(chdir(dir) == 0);
	fuzz_capture_start();
	FUZZ_ASSERT(invocation_parse(&invocation, fuzz_words(line, " ", words), words) == 0);
	int status = invocation.command->run(&invocation);
	bool gave_message = fuzz_capture_end();

	FUZZ_ASSERT(status != STATUS_USAGE_ERROR && (status == STATUS_ANSWERED || gave_message));
	FUZZ_ASSERT(fchdir(home) == 0);
}
