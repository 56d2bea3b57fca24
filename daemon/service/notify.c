#include "service/notify.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/parse.h"

bool notify(const char *format, ...)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = path ? strlen(path) : 0;
	va_list arguments;
	char text[512];

	if (length == 0 || length > sizeof(address.sun_path))
		return true;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@') /* An abstract name. */
		address.sun_path[0] = '\0';

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return false;
	return sendto(fd, text, strlen(text), MSG_NOSIGNAL, (const struct sockaddr *)&address,
		      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) >= 0 ||
	       errno != EAGAIN;
}

static uint64_t number_from_environment(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);
	uint64_t number;

	return text && parse_count(text, UINT64_MAX / USEC, &number, NULL) == 0 ? number : fallback;
}

uint64_t notify_watchdog_period(void)
{
	uint64_t self = (uint64_t)getpid();

	if (number_from_environment("WATCHDOG_PID", self) != self)
		return 0;
	return number_from_environment("WATCHDOG_USEC", 0) * USEC;
}
