/*
 * A server of two releases, for the fleet: in the second, parsing has become four times as dear.
 * Usage: service RELEASE MILLISECONDS
 */
#include <time.h>

#include "workload.h"

#define DISTINCT __attribute__((noinline))

static volatile uint64_t sink;

static inline __attribute__((always_inline)) void work(long rounds, uint64_t seed)
{
	for (long i = 0; i < rounds * 20000; i++)
		sink += random_below(&seed, 7);
}

static DISTINCT void parse_request(long release)
{
	work(release == 1 ? 1 : 4, 1);
}

static DISTINCT void search_index(int depth)
{
	if (depth > 0)
		search_index(depth - 1);
	work(1, 2);
}

static DISTINCT void render_page(void)
{
	work(2, 3);
}

static DISTINCT void serve(long release)
{
	parse_request(release);
	search_index(2);
	render_page();
	sink++;
}

int main(int argc, char **argv)
{
	long release = number_argument(argc, argv, 1, 1);
	long milliseconds = number_argument(argc, argv, 2, 1000);

	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
		serve(release);
	return 0;
}
