/* Borrowed text that need not end in a NUL. */
#pragma once

#include <stdbool.h>
#include <string.h>

struct slice {
	const char *bytes;
	size_t size; /* 0 for none. */
};

static inline struct slice slice_of(const char *string)
{
	return (struct slice){ string, strlen(string) };
}

static inline bool slice_equals(struct slice a, struct slice b)
{
	return a.size == b.size && (!a.size || !memcmp(a.bytes, b.bytes, a.size));
}

static inline bool slice_is(struct slice text, const char *string)
{
	return slice_equals(text, slice_of(string));
}

/* These two never leave @text empty. */
static inline bool slice_strip_prefix(struct slice *text, const char *prefix)
{
	size_t size = strlen(prefix);

	if (text->size <= size || memcmp(text->bytes, prefix, size) != 0)
		return false;
	*text = (struct slice){ text->bytes + size, text->size - size };
	return true;
}

static inline bool slice_strip_suffix(struct slice *text, const char *suffix)
{
	size_t size = strlen(suffix);

	if (text->size <= size || memcmp(text->bytes + text->size - size, suffix, size) != 0)
		return false;
	text->size -= size;
	return true;
}
