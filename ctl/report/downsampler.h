/*
 * CPU samples for a report. Where there are too many to hold, one is drawn at random from each run
 * of an entity's samples and stands for the run. That keeps stacks whole and time fine, and leaves
 * quiet entities all they have.
 */
#pragma once

#include "profile/collector.h"
#include "report/entities.h"

struct downsampler;

/* Returns NULL when out of memory. */
struct downsampler *downsampler_new(const struct prescan *prescan);
void downsampler_free(struct downsampler *downsampler);
DEFINE_CLEANUP(struct downsampler *, downsampler_free)

/* Sums a sample of one of the prescan's entities under @tag. Other events help to name code. */
int downsampler_take(struct downsampler *downsampler, uint32_t entity, const struct replay *replay,
		     const struct event *event, uint64_t tag);

int downsampler_finish(struct downsampler *downsampler, struct symbolizer *symbolizer,
		       struct profile *profile);

/* The longest run: 1 if every sample is kept. */
uint64_t downsampler_factor(const struct downsampler *downsampler);
