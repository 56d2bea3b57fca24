/*
 * Joins the records of a system call into one, and puts that where the call took effect: at the
 * moment it took the address space's write lock. So the records behind a lock wait here until its
 * call's outcome is known, or patience runs out. It starts zeroed.
 *
 * What comes out as RECORD_CALL has the probe of the call's entry. PROBE_MMAP_FIXED is one that
 * failed; one that succeeded is its RECORD_MAP.
 */
#pragma once

#include "decode/record.h"

struct pairing {
	struct slot *slots; /* A queue. */
	size_t capacity;    /* A power of two. */
	uint64_t first, next;
	struct idmap threads;
	struct caller *last_caller; /* Of @threads; may be NULL. */
	uint64_t swept_at;
	uint64_t blind_until; /* Up to here, a call's records may be incomplete. */
};

void pairing_done(struct pairing *pairing);

/* Takes records in order. Returns 0 or -ENOMEM. */
int pairing_add(struct pairing *pairing, const struct record *record);

/*
 * Lends the first record, or returns NULL if that has to wait. No record before @reached is still
 * to be added. Patience is cut to @patience_max.
 */
struct record *pairing_peek(struct pairing *pairing, uint64_t reached, uint64_t patience_max);
void pairing_pop(struct pairing *pairing);

/* The time of the first record that is still here, or else @reached. */
uint64_t pairing_settled(const struct pairing *pairing, uint64_t reached);

static inline size_t pairing_size(const struct pairing *pairing)
{
	return pairing->next - pairing->first;
}
