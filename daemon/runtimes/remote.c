#include "runtimes/remote.h"

#include <errno.h>
#include <string.h>

#include "base/macro.h"

/* It divides a page, so no read runs on into one that the string does not reach. */
#define STRING_STEP 64

bool remote_read(struct remote *remote, uint64_t address, void *to, size_t size)
{
	if (size == 0)
		return true;

	int r = remote->is_gone ? -ESRCH : remote->read(remote->context, address, to, size);
	if (r == 0)
		return true;
	memset(to, 0, size);
	remote->is_gone = r == -ESRCH;
	remote->failed = true;
	return false;
}

uint64_t remote_number(struct remote *remote, uint64_t address, size_t size)
{
	uint64_t number = 0;

	remote_read(remote, address, &number, MIN(size, sizeof(number)));
	return number;
}

bool remote_string(struct remote *remote, uint64_t address, char *to, size_t capacity)
{
	for (size_t done = 0, step; done < capacity; done += step) {
		step = MIN(capacity - done, STRING_STEP - (address + done) % STRING_STEP);
		if (!remote_read(remote, address + done, to + done, step))
			break;
		if (memchr(to + done, '\0', step))
			return true;
	}
	to[0] = '\0';
	remote->failed = true;
	return false;
}
