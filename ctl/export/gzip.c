#include "export/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define WINDOW_BITS_FOR_GZIP (MAX_WBITS + 16)
#define MEMORY_LEVEL 8

void buffer_put_gzip(struct buffer *out, const struct buffer *in, enum gzip_level level)
{
	z_stream stream = { .next_in = in->data, .avail_in = (uInt)in->size };

	if (in->failed || in->size > INT32_MAX ||
	    deflateInit2(&stream, level, Z_DEFLATED, WINDOW_BITS_FOR_GZIP, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK) {
		out->failed = true;
		return;
	}
	stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
	stream.next_out = buffer_room(out, stream.avail_out);
	if (stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END)
		out->size += stream.total_out;
	else
		out->failed = true;
	deflateEnd(&stream);
}
