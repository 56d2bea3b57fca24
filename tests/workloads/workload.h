/* What the workloads share. They depend on nothing else, so that any compiler can build them. */
#pragma once

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define REQUIRE(condition)                                                    \
	do {                                                                  \
		if (!(condition))                                             \
			err(99, "%s:%d: %s", __FILE__, __LINE__, #condition); \
	} while (0)

static inline long number_argument(int argc, char **argv, int index, long fallback)
{
	return index < argc ? strtol(argv[index], NULL, 0) : fallback;
}

/* A number below @bound, from a 64-bit linear congruential generator. */
static inline unsigned random_below(uint64_t *state, unsigned bound)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (unsigned)(*state >> 33) % bound;
}

static inline char *map_anonymous(size_t pages, int protection)
{
	char *start = mmap(NULL, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(start != MAP_FAILED);
	return start;
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	REQUIRE(pthread_create(&thread, NULL, function, argument) == 0);
	return thread;
}

/* A child process that does nothing, and ends with the thread that started it. */
static inline pid_t start_sleeper(void)
{
	pid_t child = fork();

	REQUIRE(child >= 0);
	if (child > 0)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;)
		pause();
}

/* Returns false at the end of input. Like say(), it maps and allocates nothing. */
static inline bool await_line(void)
{
	char byte = 0;

	while (byte != '\n')
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return false;
	return true;
}

#define say(...)                                                               \
	do {                                                                   \
		char line_[256];                                               \
		int length_ = snprintf(line_, sizeof(line_) - 1, __VA_ARGS__); \
		line_[length_++] = '\n';                                       \
		REQUIRE(write(STDOUT_FILENO, line_, length_) == length_);      \
	} while (0)
