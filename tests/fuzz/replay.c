/*
 * Stands in for libFuzzer in an ordinary build: runs a target on each file below its arguments,
 * and on a fixed few mutations of each.
 */
#include <fcntl.h>
#include <ftw.h>
#include <string.h>

#include "../synthetic/random.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "fuzz.h"

#define MUTATIONS 16

static size_t n_inputs;

/* On a copy of the exact size, so that a sanitizer sees a read past its end. */
static void run(const struct buffer *input, size_t size, uint64_t *mutation)
{
	_cleanup_free_ uint8_t *copy = malloc(MAX(size, 1));

	FUZZ_ASSERT(copy);
	memcpy(copy, input->data, size);
	if (mutation && size > 0)
		copy[random_below(mutation, size)] ^= (uint8_t)(1 + random_below(mutation, 255));
	LLVMFuzzerTestOneInput(copy, size);
}

static int replay(const char *path, _unused_ const struct stat *status, int kind,
		  _unused_ struct FTW *place)
{
	_cleanup_(buffer_done) struct buffer input = { 0 };
	uint64_t random = 1;

	if (kind != FTW_F)
		return 0;
	fprintf(stderr, "%s\n", path);
	FUZZ_ASSERT(read_file_at(AT_FDCWD, path, 16 * MIB, &input) == 0);
	run(&input, input.size, NULL);
	for (size_t i = 0; i < MUTATIONS; i++)
		run(&input, i % 4 ? input.size : random_below(&random, input.size + 1), &random);
	n_inputs++;
	return 0;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		FUZZ_ASSERT(nftw(argv[i], replay, 4, 0) == 0);
	FUZZ_ASSERT(n_inputs > 0);
	return 0;
}
