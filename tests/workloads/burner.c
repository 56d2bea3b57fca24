/*
 * "burner user|kernel CHILDREN MILLISECONDS" starts so many children, one after the other, each of
 * which uses so much CPU time there. With no children, it does so itself.
 */
#include <fcntl.h>
#include <sys/wait.h>
#include <time.h>

#include "workload.h"

static void burn(bool in_kernel, long milliseconds)
{
	static char bytes[1 << 20];
	int zeros = open("/dev/zero", O_RDONLY);

	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {
		if (in_kernel)
			REQUIRE(read(zeros, bytes, sizeof(bytes)) > 0);
		for (volatile int spin = 0; !in_kernel && spin < 100000; spin++)
			;
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 4);

	bool in_kernel = strcmp(argv[1], "kernel") == 0;
	long children = strtol(argv[2], NULL, 10), milliseconds = strtol(argv[3], NULL, 10);
	if (children == 0)
		burn(in_kernel, milliseconds);
	while (children--) {
		if (fork() == 0)
			burn(in_kernel, milliseconds);
		REQUIRE(wait(NULL) > 0);
	}
	return 0;
}
