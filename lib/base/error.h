/* Functions return a negative errno, and describe it in the caller's struct mmapd_error. */
#pragma once

#include <errno.h>

#include "base/macro.h"
#include "mmapd.h"

/* Fills @err, which may be NULL. In @format, %m stands for @code. */
void error_format(struct mmapd_error *err, int code, const char *format, ...) _printf_(3, 4);

static inline int error_negate(int code)
{
	if (code < 0)
		return code;
	return code > 0 ? -code : -EIO;
}

/* As error_format(), and yields @code, given with either sign, as a negative errno. */
#define error_set(err, code, ...)                           \
	({                                                  \
		int negative_ = error_negate(code);         \
		error_format(err, -negative_, __VA_ARGS__); \
		negative_;                                  \
	})

#define error_no_memory(err) error_set(err, ENOMEM, "out of memory")
