#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct mmapd_error *err, int code, const char *format, ...)
{
	/* Formatted aside, so that the old message can be one of the arguments. */
	struct mmapd_error fresh = { .code = code };
	va_list arguments;

	if (!err)
		return;
	va_start(arguments, format);
	errno = code;
	vsnprintf(fresh.message, sizeof(fresh.message), format, arguments);
	va_end(arguments);
	*err = fresh;
}
