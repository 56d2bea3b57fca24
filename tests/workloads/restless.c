/*
 * restless SEED: for each line "STEPS PAUSE", takes so many random steps, PAUSE microseconds apart,
 * and says "done". It maps, trims, moves, opens, closes, allocates, computes and forks.
 */
#include <sys/wait.h>

#include "workload.h"

#define STEP __attribute__((noinline, used)) static
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define SLOTS 24

static struct region {
	char *start;
	size_t pages;
} regions[SLOTS], *region;
static void *blocks[4 * SLOTS];
static uint64_t seed;

static size_t pick(size_t bound)
{
	return random_below(&seed, (unsigned)bound);
}

static void replace(int protection)
{
	REQUIRE(!region->start || munmap(region->start, region->pages * PAGE) == 0);
	region->pages = 8 + pick(500);
	region->start = map_anonymous(region->pages, protection);
}

STEP void map_buffer(void)
{
	replace(READ_WRITE);
	memset(region->start, 1, 8 * PAGE);
}

STEP void reserve(void)
{
	replace(PROT_NONE);
}

static void protect(int protection)
{
	size_t first = pick(2) * pick(region->pages);

	REQUIRE(mprotect(region->start + first * PAGE, (region->pages - first) * PAGE,
			 protection) == 0);
}

STEP void open_pages(void)
{
	protect(READ_WRITE);
}

STEP void close_pages(void)
{
	protect(PROT_NONE);
}

STEP void trim(void)
{
	REQUIRE(region->pages < 4 || munmap(region->start + --region->pages * PAGE, PAGE) == 0);
}

STEP void leak_mapping(void)
{
	char *start = map_anonymous(2, READ_WRITE);

	start[0] = 1;
	REQUIRE(mremap(start, 2 * PAGE, (2 + pick(9)) * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

STEP void allocate(void)
{
	size_t slot = pick(COUNT(blocks));

	if (pick(4))
		free(blocks[slot]);
	blocks[slot] = calloc(1, 1 + pick(pick(8) ? 100000 : 1000000));
}

STEP void compute(void)
{
	for (volatile int i = 0; i < 3000000;)
		i++;
}

STEP void run_child(void)
{
	if (pick(16))
		return;
	if (fork() == 0) {
		leak_mapping();
		open_pages();
		compute();
		_exit(0);
	}
	REQUIRE(wait(NULL) > 0);
}

int main(int argc, char **argv)
{
	static void (*const steps[])(void) = { map_buffer,  reserve,	 open_pages, open_pages,
					       close_pages, close_pages, trim,	     leak_mapping,
					       allocate,    allocate,	 compute,    run_child };
	char line[64], *rest;

	seed = (uint64_t)number_argument(argc, argv, 1, 1);
	for (region = regions; region < regions + SLOTS; region++)
		reserve();
	say("ready");
	while (fgets(line, sizeof(line), stdin)) {
		for (long left = strtol(line, &rest, 10); left > 0; left--) {
			region = &regions[pick(SLOTS)];
			steps[pick(COUNT(steps))]();
			usleep((unsigned)strtol(rest, NULL, 10));
		}
		say("done");
	}
	return 0;
}
