/* Borrowed text that need not end in a NUL. */
#pragma once

#include <string.h>

struct slice {
	const char *bytes;
	size_t size; /* 0 for none. */
};

static inline struct slice slice_of(const char *string)
{
	return (struct slice){ string, strlen(string) };
}
