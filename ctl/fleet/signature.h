/*
 * What makes two endings the same crash, on any host and in any build. Shippers of all releases
 * have to agree on it, so these rules are as permanent as the schema. docs/fleet.md lists them.
 */
#pragma once

#include "answers/endings.h"
#include "fleet/chunk.h"

/* @ending is by a signal. @names holds its stack. */
uint64_t crash_signature(const struct ending *ending, const struct profile *names,
			 const struct row_owner *owner);
