#pragma once

#include "base/buffer.h"

/* Appends a C++ or Rust name as in the source, without parameters or hash; any other as it is. */
void buffer_put_demangled(struct buffer *buffer, const char *link_name);
