/* ELF files made to measure, and a log directory with a store to put their symbols in. */
#pragma once

#include <elf.h>
#include <limits.h>

#include "base/array.h"
#include "symbols/store.h"
#include "symbols/symbolizer.h"
#include "unit.h"

/* The code's address differs from its offset, as lld has it. */
#define TEST_TEXT_OFFSET 0x200
#define TEST_TEXT_ADDRESS 0x401200
#define TEST_TEXT_SIZE 0x1000000 /* As the headers state it; no code is there. */

struct test_elf {
	ARRAY(Elf64_Sym) symbols;
	struct buffer names;
	uint8_t build_id; /* Its eight bytes all have this value. 0 for none. */
};

/* @start is from the start of the code. Returns the symbol, until the next call. */
Elf64_Sym *test_elf_add(struct test_elf *elf, const char *name, uint64_t start, uint64_t size);

/* Returns the file, and frees @elf. */
struct buffer test_elf_finish(struct test_elf *elf);

/* A file with one function, of 16 bytes at the start of the code. */
struct buffer test_elf_with(const char *name, uint8_t build_id);

struct test_store {
	char dir[PATH_MAX / 2];
	char path[PATH_MAX]; /* Lent by test_store_path(). */
	int dir_fd;
	struct store *store;
	struct pool *pool;
};

void test_store_start(struct test_store *test);
void test_store_done(struct test_store *test);
const char *test_store_path(struct test_store *test, const char *name);

/* Makes the entry of an ELF file. Gives the caller the file, also if that fails. */
int test_store_add(struct test_store *test, const struct buffer *image, struct file **ret);

/* What a new symbolizer shows at that distance into the code; valid until the next call. */
const char *test_store_name(struct test_store *test, struct file *file, uint64_t start);
