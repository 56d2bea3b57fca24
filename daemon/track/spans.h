/* Reading the spans of a change: what the kernel had in some ranges, under the lock. */
#pragma once

#include "bpf/records.h"
#include "track/context.h"

/* Above this there is only [vsyscall], which is in /proc but is a hole in the kernel's tree. */
#define USER_ADDRESS_END (UINT64_C(1) << 63)

static inline uint64_t span_end(const struct raw_span *span)
{
	return MIN(span->end, USER_ADDRESS_END);
}

static inline bool span_is_mapped(const struct raw_span *span)
{
	return span && (span->flags & SPAN_MAPPED);
}

#define SPAN_FOREACH(change, each)                          \
	for (const struct raw_span *each = (change)->spans; \
	     (each) < (change)->spans + (change)->header.n_spans; (each)++)

/* NULL if the record does not tell. Where two overlap, the later was read further. */
static inline const struct raw_span *span_at(const struct raw_change *change, uint64_t address)
{
	const struct raw_span *found = NULL;

	SPAN_FOREACH(change, span)
		if (span->start <= address && address < span->end)
			found = span;
	return found;
}

/* The end of the pages that a call's arguments take in. */
static inline uint64_t range_end(const struct track_context *context, uint64_t start, uint64_t size)
{
	if (start >= USER_ADDRESS_END || size > USER_ADDRESS_END - start)
		return MAX(start, USER_ADDRESS_END);
	return start + align_up(size, context->layout.page_size);
}
