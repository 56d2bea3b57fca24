/*
 * Turns frames into a profile's functions. Each distinct frame is looked up once, and becomes a
 * function for each call that was inlined there, and one for the function that holds those.
 */
#pragma once

#include "profile/profile.h"
#include "symbols/symbolizer.h"

/* It starts zeroed but for the first two, which it borrows. */
struct namer {
	struct symbolizer *symbolizer;
	struct profile *profile;
	struct hashset frame_set;
	ARRAY(struct frame *) frames; /* Each leads a struct of the namer's own. */
	ARRAY(uint32_t) functions;
	struct buffer name, object;
};

void namer_done(struct namer *namer);

/* Add all frames, and then look them up. Both return 0 or -ENOMEM. */
int namer_add(struct namer *namer, const struct frame *frames, size_t n);
int namer_look_up(struct namer *namer);

/*
 * Fills @functions, leaf first, and returns how many they are. Where there would be more than
 * STACK_DEPTH_MAX, the inlined calls that are nearest to the root are left out.
 */
size_t namer_expand(const struct namer *namer, const struct frame *frames, size_t n,
		    uint32_t *functions);
