#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Each target defines this, under libFuzzer's name for it. It returns 0, or aborts. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* For what must hold whatever the input. */
#define FUZZ_ASSERT(condition)                                                            \
	do {                                                                              \
		if (!(condition)) {                                                       \
			dprintf(STDERR_FILENO, "%s:%d: not so: %s\n", __FILE__, __LINE__, \
				#condition);                                              \
			abort();                                                          \
		}                                                                         \
	} while (0)

/* A file in memory with this content, to be read from its start. The caller closes it. */
int fuzz_file(const void *data, size_t size);

/* The path of a directory of this process's own, emptied by each call and removed at exit. */
const char *fuzz_directory(void);

void fuzz_put_file(const char *dir, const char *name, const void *data, size_t size);

#define FUZZ_WORDS_MAX 32

/* Cuts @text into the argv of a program. Returns its argc. */
int fuzz_words(char *text, const char *separator, char *ret_words[FUZZ_WORDS_MAX + 1]);
