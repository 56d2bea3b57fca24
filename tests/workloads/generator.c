/*
 * A JIT that does as it is told. "generator anonymous|memfd" says the address of its code, and then
 * runs that code for a tenth of a second for each line of input. The test writes its map.
 */
#include <time.h>

#include "workload.h"

/* Counts its argument down to zero. */
#ifdef __aarch64__
static const uint32_t code[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#else
static const uint8_t code[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
#endif

int main(int argc, char **argv)
{
	char *written, *runs;

	if (argc > 1 && strcmp(argv[1], "memfd") == 0) {
		int fd = memfd_create("code", 0);

		REQUIRE(ftruncate(fd, (off_t)PAGE) == 0);
		written = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		runs = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
		REQUIRE(written != MAP_FAILED && runs != MAP_FAILED);
	} else {
		written = runs = map_anonymous(1, PROT_READ | PROT_WRITE | PROT_EXEC);
	}
	memcpy(written, code, sizeof(code));
	__builtin___clear_cache(runs, runs + sizeof(code));
	say("%lx", (unsigned long)runs);

	while (await_line()) {
		for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
			((void (*)(long))runs)(1000000);
		say("ran");
	}
	return 0;
}
