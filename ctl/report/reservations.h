/*
 * When pages that mprotect has made usable were only reserved. To `growth`, they are new in a
 * window that starts at such a time. Only those times are kept in which a slice starts.
 */
#pragma once

#include "base/array.h"
#include "model/model.h"

/* The slices from @first to before @end start within it. An earlier mapping's may be listed too. */
struct reservation {
	uint16_t first, end;
	uint32_t before; /* The number of the one before it at those addresses, or 0. */
};

/* Of one address space. It starts zeroed. */
struct reservations {
	ARRAY(struct reservation) all; /* Numbered from 1. */
	/* A mapping's tid is the number of its last one, and its birth the @first of its next. */
	struct space pages;
};

void reservations_done(struct reservations *reservations);

/*
 * Takes an mprotect before it is applied to @space. @next_slice is the first that starts after it.
 * Returns 0 or -ENOMEM.
 */
int reservations_take(struct reservations *reservations, const struct space *space,
		      const struct event *event, uint16_t next_slice);

/* These lend one, or give NULL. */
const struct reservation *reservation_last(const struct reservations *reservations,
					   uint64_t address);
const struct reservation *reservation_before(const struct reservations *reservations,
					     const struct reservation *later);
