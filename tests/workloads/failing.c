/*
 * Preloaded, this makes allocation number $FAILING_ALLOCATION fail, and says so on stderr. With 0
 * none fails, and the number of allocations is told at exit.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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

	failing = number ? strtol(number, NULL, 10) : -1;
}

__attribute__((destructor)) static void finish(void)
{
	if (failing == 0)
		fprintf(stderr, "(%ld allocations)\n", atomic_load(&count));
}

static bool fails(void)
{
	static const char note[] = "(an allocation fails)\n";

	if (failing < 0 || ++count != failing)
		return false;
	if (write(STDERR_FILENO, note, sizeof(note) - 1) < 0)
		failing = -1;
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
