/*
 * Preloaded, this makes allocation number $FAILING_ALLOCATION fail, and says so on stderr. With 0
 * none fails, and the number of allocations is told at exit. Only the first few from each call
 * stack count, so that a loop does not crowd out the rest.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEPTH 10
#define REPEATS 2
#define STACKS 65536

#define EXPORTED __attribute__((visibility("default")))

/* The next implementation, which may be a sanitizer's. */
#define NEXT(function)                                      \
	({                                                  \
		static __typeof__(&function) next;          \
		if (!next)                                  \
			next = dlsym(RTLD_NEXT, #function); \
		next;                                       \
	})

static atomic_long count;
static long failing = -1;

__attribute__((constructor)) static void start(void)
{
	const char *number = getenv("FAILING_ALLOCATION");

	backtrace((void *[1]){ 0 }, 1); /* Its first call allocates. */
	failing = number ? strtol(number, NULL, 10) : -1;
	unsetenv("LD_PRELOAD"); /* A COMMAND is not under test. */
}

__attribute__((destructor)) static void finish(void)
{
	if (failing == 0)
		fprintf(stderr, "(%ld allocations)\n", atomic_load(&count));
}

/*
 * After a failed allocation libseccomp crashes or spins, and setlocale() leaks. The programs
 * call them only as they start.
 */
static bool is_spared(void *const *frames, int depth)
{
	Dl_info place;

	for (int i = 0; i < depth; i++)
		if (dladdr(frames[i], &place) &&
		    (strstr(place.dli_fname, "libseccomp") ||
		     (place.dli_sname && strcmp(place.dli_sname, "setlocale") == 0)))
			return true;
	return false;
}

static bool fails(void)
{
	static const char start_note[] = "(an allocation fails in\n", end_note[] = "that stack)\n";
	static atomic_uint seen[STACKS];
	void *frames[DEPTH];
	uint64_t hash = 0;

	if (failing < 0)
		return false;
	int depth = backtrace(frames, DEPTH);
	for (int i = 0; i < depth; i++) /* The low bits alone are the same in each run. */
		hash = hash * 1000003 + ((uintptr_t)frames[i] & 0xfff);
	if (seen[hash % STACKS]++ >= REPEATS || is_spared(frames, depth) || ++count != failing)
		return false;

	(void)!write(STDERR_FILENO, start_note, sizeof(start_note) - 1);
	backtrace_symbols_fd(frames, depth, STDERR_FILENO);
	(void)!write(STDERR_FILENO, end_note, sizeof(end_note) - 1);
	errno = ENOMEM;
	return true;
}

EXPORTED void *malloc(size_t size)
{
	return fails() ? NULL : NEXT(malloc)(size);
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
	return fails() ? NULL : NEXT(calloc)(nmemb, size);
}

EXPORTED void *realloc(void *ptr, size_t size)
{
	return fails() ? NULL : NEXT(realloc)(ptr, size);
}
