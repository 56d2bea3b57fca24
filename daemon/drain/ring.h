/*
 * One of the kernel's ring buffers, from the reader's side. The kernel moves the head and the one
 * reader moves the tail; the bytes between them are whole records, which stay as they are until
 * ring_consume(). A full ring drops new records and never overwrites old ones.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size; /* A power of two. */
	int fd, cpu;
	bool holds_samples;
};

/*
 * Maps the ring of the event @ring->fd. Returns 0 or a negative errno; -EPERM: too much is locked.
 */
int ring_map(struct ring *ring, size_t size);
void ring_unmap(struct ring *ring);

/* The size of the whole records that wait. */
size_t ring_unread(const struct ring *ring);

/* Copies @size unread bytes behind the first @skipped, joining a record that wraps. */
void ring_copy(const struct ring *ring, size_t skipped, void *to, size_t size);

/* How many samples the first @size unread bytes hold. */
uint64_t ring_count_samples(const struct ring *ring, size_t size);

/* Gives @size bytes back. Returns how full the ring had become by then. */
size_t ring_consume(struct ring *ring, size_t size);

/* Until it is this full, a ring has room for any record that goes there. */
size_t ring_safe_fill(const struct ring *ring);
