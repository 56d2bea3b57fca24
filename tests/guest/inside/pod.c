/* The program of the test's pods. It is their sandbox too. */
#include <string.h>
#include <unistd.h>

static __attribute__((noinline)) void serve_customer(void)
{
	for (volatile int i = 0; i < 2000000; i++)
		;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return pause();
	while (strcmp(argv[1], "serve") == 0) {
		serve_customer();
		usleep(50000);
	}
	return 0;
}
