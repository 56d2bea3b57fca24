/* A library for ctypes: it stands for a C extension, and needs no headers of any one Python. */
#include <stdlib.h>

long call_back(long (*function)(void));
void *leak(size_t size);
int crash(const volatile int *address);

long call_back(long (*function)(void))
{
	return function() + 1;
}

void *leak(size_t size)
{
	void *volatile block = calloc(1, size);

	return block;
}

int crash(const volatile int *address)
{
	return *address;
}
