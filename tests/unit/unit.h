#pragma once

#include <check.h>
#include <stddef.h>

#include "../synthetic/random.h"

/* Each test program defines this. */
void add_tests(TCase *tests);

/* Makes a temporary directory, and writes its path to @ret_path, which has @size bytes. */
void test_directory_make(char *ret_path, size_t size);
void test_directory_remove(const char *path);
