/*
 * Tells an allocator's own growth from memory that is mapped for one caller.
 *
 * An allocator extends its pool when some call finds no room. That call is seldom the one that
 * leaks: a leak fills the holes that others free, and one of those then finds no room.
 */
#pragma once

#include "model/model.h"
#include "profile/profile.h"

/* What an address space shows of a mapping, before its stack has names. */
enum mapping_shape {
	SHAPE_OTHER, /* Of a file, or shared. */
	SHAPE_BRK,
	SHAPE_ARENA, /* Laid out as an arena of glibc's is. */
	SHAPE_HOLDS_BLOCKS,
	SHAPE_SMALL,
	SHAPE_LARGE,
	SHAPE_COUNT,
};

/* @was_opened: mprotect has made it usable. */
enum mapping_shape mapping_shape(const struct memory *memory, const struct mapping *mapping,
				 bool was_opened);

enum allocator_pool {
	POOL_NONE,
	POOL_MALLOC, /* From here to POOL_LAST_MALLOC, --heap can see inside. */
	POOL_JEMALLOC,
	POOL_TCMALLOC,
	POOL_MIMALLOC,
	POOL_LAST_MALLOC = POOL_MIMALLOC,
	POOL_PYMALLOC,
	POOL_GO,
	POOL_JVM,
	POOL_V8,
	POOL_COUNT,
};

/* @stack may be NULL. With @is_followed, --heap accounts for every block of malloc's. */
enum allocator_pool pool_of(enum mapping_shape shape, const struct profile *names,
			    const struct profile_stack *stack, bool is_followed);

const char *pool_name(enum allocator_pool pool);

/* How to see inside it. */
const char *pool_advice(enum allocator_pool pool);

/* The index of the frame through which @stack entered malloc or a relative; 0 if it did not. */
size_t allocator_entry(const struct profile *names, const struct profile_stack *stack);

bool is_in_c_library(const struct profile_function *function);

/* And the same for the C library, which takes in the loader. It looks no lower than @first. */
size_t c_library_entry(const struct profile *names, const struct profile_stack *stack,
		       size_t first);
