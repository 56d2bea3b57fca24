/* A configuration file, and through it the parsers of every kind of value. */
#include <string.h>

#include "fuzz.h"
#include "service/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct draft draft = draft_with_defaults();
	const struct options *options = &draft.options;
	struct mmapd_error err;

	if (config_parse("file", (const char *)data, size, &draft, &err) < 0) {
		FUZZ_ASSERT(strncmp(err.message, "file", 4) == 0);
	} else {
		FUZZ_ASSERT(options->stack_size % 8 == 0 && options->stack_size < 64 * KIB);
		FUZZ_ASSERT((options->buffer_size & (options->buffer_size - 1)) == 0);
		FUZZ_ASSERT(draft.budget_share >= 0 && draft.budget_share <= 1);
		FUZZ_ASSERT((options->target == TARGET_PIDS) == (options->pids.n > 0));
		FUZZ_ASSERT(!options->check && !options->config_file);
	}
	options_done(&draft.options);
	return 0;
}
