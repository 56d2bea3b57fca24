/* Hashes that are the same on every host and in every release: the database is keyed by them. */
#pragma once

#include <string.h>
#include <xxhash.h>

#include "event/pool.h"
#include "profile/profile.h"

static inline uint64_t stable_hash(const void *data, size_t size, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, size, seed);
}

/* NULL is as the empty one. */
static inline uint64_t stable_hash_text(const struct text *text)
{
	return text && text->size ? stable_hash(text->bytes, text->size, 0) : 0;
}

#define STABLE_HASH_NUMBERS(...)                             \
	({                                                   \
		const uint64_t numbers_[] = { __VA_ARGS__ }; \
		stable_hash(numbers_, sizeof(numbers_), 0);  \
	})

/* It goes by the names alone, so that it holds across builds. */
static inline uint64_t function_id(const struct profile_function *function)
{
	return stable_hash(function->name, strlen(function->name),
			   stable_hash(function->object, strlen(function->object), 0));
}
