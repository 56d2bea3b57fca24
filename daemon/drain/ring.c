#include "drain/ring.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macro.h"

int ring_map(struct ring *ring, size_t size)
{
	size_t page = (size_t)getpagesize();

	assert(size > 0 && (size & (size - 1)) == 0); /* Positions are masked. */

	/* Writable, so that a full ring counts its losses instead of overwriting unread records. */
	void *base = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
	if (base == MAP_FAILED)
		return -errno;
	ring->control = base;
	ring->data = (const uint8_t *)base + page;
	ring->size = size;
	return 0;
}

void ring_unmap(struct ring *ring)
{
	if (ring->control)
		munmap(ring->control, (size_t)getpagesize() + ring->size);
	ring->control = NULL;
}

size_t ring_unread(const struct ring *ring)
{
	/* Acquire: the records are read after the head that publishes them. */
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) -
	       ring->control->data_tail;
}

void ring_copy(const struct ring *ring, size_t skipped, void *to, size_t size)
{
	size_t from = (ring->control->data_tail + skipped) & (ring->size - 1);
	size_t first = MIN(size, ring->size - from);

	memcpy(to, ring->data + from, first);
	memcpy((uint8_t *)to + first, ring->data, size - first);
}

uint64_t ring_count_samples(const struct ring *ring, size_t size)
{
	struct perf_event_header header;
	uint64_t count = 0;

	/* Sizes are multiples of 8, so a header never wraps. */
	for (size_t at = 0; at < size; at += MAX(header.size, sizeof(header))) {
		memcpy(&header, ring->data + ((ring->control->data_tail + at) & (ring->size - 1)),
		       sizeof(header));
		count += header.type == PERF_RECORD_SAMPLE;
	}
	return count;
}

size_t ring_consume(struct ring *ring, size_t size)
{
	/*
	 * The records are read before the kernel may overwrite them, and the head is read after it
	 * can see the new tail, so that whatever it dropped for the old one shows as fullness.
	 */
	uint64_t tail = ring->control->data_tail;

	__atomic_store_n(&ring->control->data_tail, tail + size, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST) - tail;
}

size_t ring_safe_fill(const struct ring *ring)
{
	/*
	 * A sample can take 64K, a mapping a path and its fields; either can follow a LOST record.
	 */
	return saturating_sub(ring->size, ring->holds_samples ? 65 * KIB : 5 * KIB);
}
