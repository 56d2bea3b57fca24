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

/* Functions return 0 or -ENOMEM. This sums a sample of one of the prescan's entities under @tag. */
int downsampler_take(struct downsampler *downsampler, uint32_t entity, const struct replay *replay,
		     const struct event *event, uint64_t tag);

/* Takes every other event, which may name code or raise a doubt. */
int downsampler_pass(struct downsampler *downsampler, const struct replay *replay,
		     const struct event *event);

/* Fills one of the profiles of @report, and notes there if samples were left out. */
int downsampler_finish(struct downsampler *downsampler, struct symbolizer *symbolizer,
		       struct report *report, struct profile *profile);
