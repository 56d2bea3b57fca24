/*
 * Places an instruction that has no debug information of its own, as most have not.
 *
 * The next PcDesc by address is often that of an unrelated slow path. So this follows the code from
 * the instruction to the first point that has one: a call, a safepoint, or a check that would
 * deoptimize. What was inlined and has no such point is left out.
 */
#pragma once

#include "runtimes/hotspot/blobs.h"

/* It lasts as long as @blob. NULL if the method returns first, or its code cannot be read. */
const struct hotspot_site *hotspot_site_ahead(struct hotspot_jvm *jvm, struct hotspot_blob *blob,
					      uint64_t pc);
