/*
 * A sample has room for the whole --stack-size, of which the kernel often fills a fraction. This
 * copies records without the rest, as if each had asked for just that much.
 */
#pragma once

#include "drain/ring.h"

/*
 * Copies the first @size unread bytes, unless @to is NULL. Returns the size of the copy. If it
 * @drops_pages, deep stacks lose what the BPF program has sent of them.
 */
size_t ring_copy_trimmed(const struct ring *ring, uint64_t *to, size_t size, bool drops_pages);
