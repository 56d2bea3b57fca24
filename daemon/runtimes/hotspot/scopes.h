/*
 * An nmethod's debug information. It has a PcDesc for each call and safepoint, sorted by address.
 * Each leads to a chain of scopes: the methods that were inlined there, and their bytecodes.
 */
#pragma once

#include "runtimes/hotspot/blobs.h"

/* The site of the first PcDesc at or after @pc, which lasts as long as @blob. NULL on failure. */
const struct hotspot_site *hotspot_site_at(struct hotspot_jvm *jvm, struct hotspot_blob *blob,
					   uint64_t pc);
