/*
 * A configuration file, and through it the parsers of every kind of value. The same bytes are also
 * mmapd's command line, with a word on each line.
 */
#include <string.h>

#include "base/cleanup.h"
#include "fuzz.h"
#include "service/config.h"
#include "service/options.h"

static void check_options(const struct options *options)
{
	FUZZ_ASSERT(options->stack_size == STACK_SIZE_AUTO ||
		    (options->stack_size % 8 == 0 && options->stack_size < 64 * KIB));
	FUZZ_ASSERT((options->buffer_size & (options->buffer_size - 1)) == 0);
	FUZZ_ASSERT((options->target == TARGET_PIDS) == (options->pids.n > 0));
}

static void try_file(const char *text, size_t size)
{
	struct partial_options draft = draft_with_defaults();
	struct mmapd_error err;

	if (config_parse("file", text, size, &draft, &err) < 0) {
		FUZZ_ASSERT(strncmp(err.message, "file", 4) == 0);
	} else {
		check_options(&draft.options);
		FUZZ_ASSERT(draft.budget_share >= 0 && draft.budget_share <= 1);
		FUZZ_ASSERT(!draft.options.check && !draft.options.config_file);
	}
	options_done(&draft.options);
}

static void try_command_line(char *text)
{
	struct mmapd_error err = { 0 };
	char *words[FUZZ_WORDS_MAX + 1];
	struct options options;

	/* --config, however abbreviated, would open any file. */
	if (strstr(text, "--co"))
		return;
	if (options_parse(fuzz_words(text, "\n", words), words, NULL, &options, &err) < 0)
		FUZZ_ASSERT(*err.message);
	else
		check_options(&options);
	options_done(&options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = strndup(size ? (const char *)data : "", size);

	FUZZ_ASSERT(text);
	try_file((const char *)data, size);
	try_command_line(text);
	return 0;
}
