#pragma once

#include "base/buffer.h"

enum gzip_level {
	GZIP_FAST = 1,
	GZIP_USUAL = 6,
};

/* Appends all of @in, compressed. Like a lack of memory, more than 2 GiB sets @out's @failed. */
void buffer_put_gzip(struct buffer *out, const struct buffer *in, enum gzip_level level);
