/*
 * Leaks 50 MiB through the C library, beside a function that frees all that it takes.
 *
 *   leaks WAY BLOCK_SIZE [wait]
 *
 * With "wait", it prints "ready" and waits for a line, and afterwards prints "done" and waits
 * again.
 */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define KEPT __attribute__((noipa))
#else
#define KEPT __attribute__((noinline))
#endif
#define LEAKED ((size_t)50 << 20)

static size_t block_size;
static const char *way;
static int waits;
static void *volatile sink;

static void say_and_wait(const char *word)
{
	char line[16];

	if (waits && puts(word) >= 0 && fflush(stdout) == 0)
		sink = fgets(line, sizeof(line), stdin);
}

static int is(const char *name)
{
	return strcmp(way, name) == 0;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc) */
KEPT static void leak(void)
{
	void *block = NULL;

	if (is("calloc"))
		block = calloc(block_size / 8, 8);
	else if (is("realloc"))
		block = realloc(realloc(sink = NULL, 16), block_size);
	else if (!is("aligned") || posix_memalign(&block, 64, block_size) != 0)
		block = malloc(block_size);
	sink = memset(block, 1, block_size);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* It is the one that finds no room, since the leak fills its holes. */
KEPT static void innocent(void)
{
	sink = memset(malloc(65536), 1, 64);
	free(sink);
}

static void *work(void *unused)
{
	free(sink = malloc(1));
	say_and_wait("ready");
	for (size_t leaked = 0; leaked < LEAKED; leaked += block_size) {
		innocent();
		leak();
	}
	return unused;
}

KEPT static void open_pages(char *start)
{
	mprotect(start, 1 << 20, PROT_READ | PROT_WRITE);
}

static void grow_own_arena(void)
{
	char *arena = mmap(NULL, 2 * LEAKED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	say_and_wait("ready");
	for (size_t opened = 0; opened < LEAKED; opened += 1 << 20)
		open_pages(arena + opened);
}

/* It prints the nanoseconds that they took, after a while for the probes to be attached. */
static void time_pairs(size_t count)
{
	struct timespec start, end;

	usleep(200000);
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (size_t i = 0; i < count; i++)
		free(sink = malloc(64));
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc < 3)
		return 2;
	way = argv[1];
	block_size = strtoul(argv[2], NULL, 10);
	waits = argc > 3;
	if (is("fork") && fork() > 0)
		return wait(NULL) < 0;
	if (is("thread") && pthread_create(&thread, NULL, work, NULL) == 0)
		pthread_join(thread, NULL);
	else if (is("mprotect"))
		grow_own_arena();
	else if (is("pairs"))
		time_pairs(block_size);
	else if (is("churn"))
		for (say_and_wait("ready");;)
			innocent();
	else
		work(NULL);
	say_and_wait("done");
	return 0;
}
