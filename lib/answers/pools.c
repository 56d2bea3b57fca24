#include "answers/pools.h"

#include <string.h>

/* glibc reserves each arena at a multiple of this size, and opens it bit by bit with mprotect. */
#define ARENA_SIZE (64 * MIB)

/* An arena of pymalloc's, and the most that musl maps for a group of blocks. */
#define SMALL_SIZE_MAX MIB

/* No allocator is deeper than this. A frame beyond it is a caller with a like name. */
#define ALLOCATOR_DEPTH_MAX 24

static bool is_private_anonymous(const struct mapping *mapping)
{
	return mapping && !(mapping->perms & PERM_SHARED) && !file_is_backed(mapping->file) &&
	       !file_is_named(mapping->file, "[stack]");
}

static bool lies_in_arena(const struct space *space, const struct mapping *mapping, bool was_opened)
{
	uint64_t base = mapping->start / ARENA_SIZE * ARENA_SIZE;
	const struct mapping *first = space_find(space, base);

	if (!is_private_anonymous(first) || !(first->perms & PERM_WRITE) ||
	    (first->start != base && !first->synthesized))
		return false;

	/* A full one is a single call's pages, which were opened in several steps. */
	const struct mapping *last = space_find(space, base + ARENA_SIZE - 1);
	if (last && last->start > base && last->end == base + ARENA_SIZE && last->joined &&
	    last->born == first->born && last->perms == first->perms)
		return true;

	const struct mapping *rest = space_find(space, space_line_end(space, first));
	return was_opened || (is_private_anonymous(rest) && mapping_is_reserved(rest) &&
			      rest->start < base + ARENA_SIZE && rest->end >= base + ARENA_SIZE);
}

enum mapping_shape mapping_shape(const struct memory *memory, const struct mapping *mapping,
				 bool was_opened)
{
	const struct mapping *block = space_next(&memory->blocks, mapping->start);

	if (!is_private_anonymous(mapping))
		return SHAPE_OTHER;
	if (mapping->call == CALL_BRK || file_is_named(mapping->file, "[heap]"))
		return SHAPE_BRK;
	if (lies_in_arena(&memory->space, mapping, was_opened))
		return SHAPE_ARENA;
	if (block && block->start < mapping->end)
		return SHAPE_HOLDS_BLOCKS;
	return mapping->end - mapping->start <= SMALL_SIZE_MAX ? SHAPE_SMALL : SHAPE_LARGE;
}

/* A word of @words that ends in * is a prefix. */
static bool is_among(const char *name, const char *words)
{
	for (size_t size; (size = strcspn(words, " ")) > 0; words += size + (words[size] == ' ')) {
		bool is_prefix = words[size - 1] == '*';

		if (strncmp(name, words, size - is_prefix) == 0 && (is_prefix || !name[size]))
			return true;
	}
	return false;
}

static const struct {
	const char *name, *objects, *functions, *advice;
} pools[POOL_COUNT] = {
	[POOL_MALLOC] = { "malloc", "",
			  "malloc calloc realloc memalign aligned_alloc posix_memalign valloc sysmalloc* _int_malloc "
			  "_int_realloc _mid_memalign __libc_malloc* __libc_calloc __libc_realloc alloc_group",
			  "record with mmapd --heap" },
	[POOL_JEMALLOC] = { "jemalloc", "libjemalloc*", "je_* _rjem_* mallocx rallocx",
			    "record with mmapd --heap" },
	[POOL_TCMALLOC] = { "tcmalloc", "libtcmalloc*",
			    "tcmalloc::* TCMalloc_* tc_malloc* tc_new* tc_calloc tc_realloc",
			    "record with mmapd --heap" },
	[POOL_MIMALLOC] = { "mimalloc", "libmimalloc*",
			    "_mi_* mi_malloc* mi_heap_* mi_segment* mi_unix_mmap*",
			    "record with mmapd --heap" },
	[POOL_PYMALLOC] = { "pymalloc", "python* libpython*",
			    "_PyObject_ArenaMmap _PyMem_ArenaAlloc",
			    "use tracemalloc, or run it with PYTHONMALLOC=malloc and record with mmapd --heap" },
	[POOL_GO] = { "go", "", "runtime.* x_cgo_mmap _cgo_mmap",
		      "take a heap profile with pprof" },
	[POOL_JVM] = { "jvm", "libjvm.so", "", "run jcmd PID GC.class_histogram" },
	[POOL_V8] = { "v8", "libv8*", "v8::* cppgc::*", "take a heap snapshot" },
};

static const struct profile_function *function_at(const struct profile *names,
						  const struct profile_stack *stack, size_t index)
{
	return names->functions.items[stack->functions[index]];
}

static bool belongs_to(const struct profile_function *function, enum allocator_pool pool)
{
	return is_among(function->object, pools[pool].objects) ||
	       is_among(function->name, pools[pool].functions);
}

bool is_in_c_library(const struct profile_function *function)
{
	return is_among(function->object, "libc.so* libc.musl* ld-*");
}

/* The others have a function called malloc too, so they come first. Gives the outermost frame. */
static enum allocator_pool find_malloc(const struct profile *names,
				       const struct profile_stack *stack, size_t *ret_entry)
{
	enum allocator_pool found = POOL_NONE;

	*ret_entry = 0;
	for (size_t i = 0, calls = 0; stack && i < stack->depth && calls < ALLOCATOR_DEPTH_MAX;
	     i++) {
		calls += !function_at(names, stack, i)->inlined;
		for (enum allocator_pool pool = POOL_MALLOC; pool <= POOL_LAST_MALLOC; pool++) {
			if (belongs_to(function_at(names, stack, i), pool)) {
				found = MAX(found, pool);
				*ret_entry = i;
			}
		}
	}
	return found;
}

size_t allocator_entry(const struct profile *names, const struct profile_stack *stack)
{
	size_t entry;

	find_malloc(names, stack, &entry);
	return entry;
}

size_t c_library_entry(const struct profile *names, const struct profile_stack *stack, size_t first)
{
	for (size_t i = first; i < stack->depth; i++)
		if (!is_in_c_library(function_at(names, stack, i)))
			return i > first ? i - 1 : first;
	return first;
}

/* A runtime's pool is mapped by that runtime's own call of the kernel. */
static enum allocator_pool find_runtime(enum mapping_shape shape, const struct profile *names,
					const struct profile_stack *stack)
{
	size_t caller = 0;

	while (caller + 1 < stack->depth &&
	       (function_at(names, stack, caller)->inlined ||
		is_among(function_at(names, stack, caller)->name,
			 "mmap mmap64 __mmap __mmap64 mprotect __mprotect mremap")))
		caller++;
	for (enum allocator_pool pool = POOL_LAST_MALLOC + 1; pool < POOL_COUNT; pool++)
		if (belongs_to(function_at(names, stack, caller), pool) &&
		    (pool != POOL_PYMALLOC || shape != SHAPE_LARGE))
			return pool;
	return POOL_NONE;
}

/* Stripped, the function that maps a group of blocks has no name. */
static bool is_in_musl_malloc(const struct profile *names, const struct profile_stack *stack)
{
	const struct profile_function *caller =
		stack->depth > 1 ? function_at(names, stack, 1) : NULL;

	return caller &&
	       (is_among(caller->name, "alloc_group") ||
		(is_among(caller->object, "ld-musl* libc.musl*") && strstr(caller->name, "+0x")));
}

enum allocator_pool pool_of(enum mapping_shape shape, const struct profile *names,
			    const struct profile_stack *stack, bool is_followed)
{
	size_t entry;
	enum allocator_pool allocator = find_malloc(names, stack, &entry);

	if (shape == SHAPE_OTHER)
		return POOL_NONE;
	if (allocator > POOL_MALLOC)
		return allocator;
	if (shape == SHAPE_BRK || shape == SHAPE_HOLDS_BLOCKS)
		return POOL_MALLOC;
	if (!stack || stack->depth == 0)
		return shape == SHAPE_ARENA ? POOL_MALLOC : POOL_NONE;

	const struct profile_function *leaf = function_at(names, stack, 0);
	if (shape == SHAPE_SMALL && is_in_musl_malloc(names, stack))
		return POOL_MALLOC;
	if (allocator)
		return shape == SHAPE_ARENA || is_followed ? POOL_MALLOC : POOL_NONE;
	if (shape == SHAPE_ARENA && strstr(leaf->name, "+0x") && !find_runtime(shape, names, stack))
		return POOL_MALLOC;
	return find_runtime(shape, names, stack);
}

const char *pool_name(enum allocator_pool pool)
{
	return pools[pool].name;
}

const char *pool_advice(enum allocator_pool pool)
{
	return pools[pool].advice;
}
