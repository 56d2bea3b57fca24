/*
 * storm PAIRS [THREADS [WAIT]]: makes so many mmap and munmap pairs flat out, of varied sizes and
 * lifetimes, and prints the nanoseconds that took. With WAIT it first prints its pid, and waits
 * for a line before the storm and for another after it.
 */
#include "workload.h"

#include <time.h>

#define LIVE_MAPPINGS 256
#define MAX_THREADS 64

static long pairs_per_thread;

static void *storm(void *seed)
{
	struct {
		char *start;
		size_t pages;
	} live[LIVE_MAPPINGS] = { 0 };
	uint64_t random = (uintptr_t)seed;

	for (long i = 0; i < pairs_per_thread; i++) {
		/* The low slots are reused sooner, so that most lives are short and some long. */
		unsigned slot = random_below(&random, 1 + random_below(&random, LIVE_MAPPINGS));
		int protection = random_below(&random, 4) ? PROT_READ | PROT_WRITE : PROT_READ;

		if (live[slot].start)
			REQUIRE(munmap(live[slot].start, live[slot].pages * PAGE) == 0);
		live[slot].pages = 1 + random_below(&random, 64);
		live[slot].start = map_anonymous(live[slot].pages, protection);
	}
	for (size_t slot = 0; slot < LIVE_MAPPINGS; slot++)
		if (live[slot].start)
			REQUIRE(munmap(live[slot].start, live[slot].pages * PAGE) == 0);
	return NULL;
}

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	long n_threads = number_argument(argc, argv, 2, 1);
	bool waits = number_argument(argc, argv, 3, 0);
	pthread_t threads[MAX_THREADS];

	REQUIRE(n_threads >= 1 && n_threads <= MAX_THREADS);
	pairs_per_thread = number_argument(argc, argv, 1, 300000) / n_threads;
	if (waits) {
		say("%d", getpid());
		await_line();
	}

	long long start = now();
	for (long i = 1; i < n_threads; i++)
		threads[i] = start_thread(storm, (void *)i);
	storm(NULL);
	for (long i = 1; i < n_threads; i++)
		pthread_join(threads[i], NULL);
	say("%lld", now() - start);

	if (waits)
		await_line();
	return 0;
}
