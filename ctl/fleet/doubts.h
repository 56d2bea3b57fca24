/* Why the fleet's samples may mislead, by the rules that a collector has on one host. */
#pragma once

#include "fleet/profiles.h"

/* Sets the doubts and the unread runtimes of @profile. @extent is that of @scope. */
int doubts_fetch(struct fleet_query *query, const struct query_scope *scope,
		 const struct sample_extent *extent, struct profile *profile,
		 struct mmapd_error *err);
