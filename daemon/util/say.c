#include "util/say.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/io.h"

static bool to_journal, quiet;

void say_setup(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char identity[48];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return;
	snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino);
	to_journal = strcmp(stream, identity) == 0;
}

void say_less(void)
{
	quiet = true;
}

_printf_(2, 0) static void say(int priority, const char *format, va_list arguments)
{
	static const char no_memory[] = "mmapd: out of memory\n";
	_cleanup_(buffer_done) struct buffer line = { 0 };
	int saved = errno;
	char text[2048];

	vsnprintf(text, sizeof(text), format, arguments);
	if (to_journal)
		buffer_printf(&line, "<%d>", priority);
	else
		buffer_puts(&line, priority == LOG_WARNING ? "mmapd: warning: " : "mmapd: ");
	buffer_put_escaped(&line, text, strlen(text));
	buffer_put_byte(&line, '\n');

	/* One write, so that lines of several threads do not mix. */
	if (line.failed)
		write_all(STDERR_FILENO, no_memory, sizeof(no_memory) - 1);
	else
		write_all(STDERR_FILENO, line.data, line.size);
	errno = saved;
}

void say_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(LOG_ERR, format, arguments);
	va_end(arguments);
}

void say_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(LOG_WARNING, format, arguments);
	va_end(arguments);
}

void say_info(const char *format, ...)
{
	va_list arguments;

	if (quiet)
		return;
	va_start(arguments, format);
	say(LOG_INFO, format, arguments);
	va_end(arguments);
}
