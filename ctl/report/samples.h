/*
 * CPU samples for a report. Where there are too many to hold, one is drawn at random from each run
 * of a subject's samples and stands for the run. That keeps stacks whole and time fine, and leaves
 * quiet subjects all they have.
 */
#pragma once

#include "profile/collector.h"
#include "report/subjects.h"

struct samples;

/* Returns NULL when out of memory. */
struct samples *samples_new(const struct census *census);
void samples_free(struct samples *samples);
DEFINE_CLEANUP(struct samples *, samples_free)

/* Sums a sample of one of the census's subjects under @tag. Other events help to name code. */
int samples_take(struct samples *samples, uint32_t subject, const struct replay *replay,
		 const struct event *event, uint64_t tag);

int samples_finish(struct samples *samples, struct symbolizer *symbolizer, struct profile *profile);

/* The longest run: 1 if every sample is kept. */
uint64_t samples_thinning(const struct samples *samples);
