/* How well the log covers the window of a question: what was recorded, and what was missed. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "event/event.h"

enum {
	RECORDED_SAMPLES = 1,
	RECORDED_FAULTS = 2,
	RECORDED_MAP_STACKS = 4,
	RECORDED_DATA = 8,    /* Not --no-data. */
	RECORDED_UNMAPS = 16, /* Traced, not polled. */
};

/* What an answer is made from. A gap in mappings touches every answer. */
enum basis {
	BASIS_PROCESSES = 0,
	BASIS_MAPPINGS = 1, /* Polling touches it too, and so does the doubt that a gap leaves. */
	BASIS_SAMPLES = 2,  /* Or faults. Gaps in samples touch it too. */
	BASIS_BOTH = BASIS_MAPPINGS | BASIS_SAMPLES,
};

struct gap {
	uint64_t since, until; /* Wall time. */
	uint64_t lost;
	uint32_t pid; /* 0 for the host. */
	uint8_t cause;
	bool samples_only;
};

#define COVERAGE_GAPS_MAX 4096

struct gap_totals {
	uint64_t count, lost;
	uint32_t causes; /* A bit for each enum gap_cause. */
	uint64_t since, until;
};

/* It starts zeroed. */
struct coverage {
	uint64_t since, until;	/* The window, narrowed to the log. Wall time. */
	ARRAY(struct gap) gaps; /* The first COVERAGE_GAPS_MAX that touch it. */
	struct gap_totals mapping_gaps, sample_gaps;
	/* A selected process had no exact snapshot since a gap that lies before the window. */
	bool unsettled;
	/* Under polling, the longest that a removal can have gone unnoticed; 0 if none is known. */
	uint64_t poll_delay;
	/* An end of the window that the clock showed twice, or jumped over; else 0. */
	uint64_t repeated_time, skipped_time;
	unsigned recorded_ever, missing_ever; /* RECORDED_* flags. */
};

void coverage_done(struct coverage *coverage);
int coverage_add_gap(struct coverage *coverage, const struct gap *gap);
void coverage_add_recording(struct coverage *coverage, const struct recording *recording);

/* Whether a gap in the mappings of the host or of @pid overlaps these wall times. */
bool coverage_has_gap(const struct coverage *coverage, uint32_t pid, uint64_t since,
		      uint64_t until);

/* Ends a sentence that says something is not there: ", though a gap may hide it", or "". */
const char *coverage_doubt(const struct coverage *coverage);

/* A copy without the list of gaps, which needs no coverage_done(). */
struct coverage coverage_summary(const struct coverage *coverage);

bool coverage_is_certain(const struct coverage *coverage, enum basis basis);

/* -ENOMSG, naming mmapd's option, if the RECORDED_* flag @what held in no part of the window. */
int coverage_require(const struct coverage *coverage, unsigned what, struct mmapd_error *err);

/* The option of mmapd that records @what, and the name of that in a sentence. */
const char *recorded_option(unsigned what);
const char *recorded_name(unsigned what);
