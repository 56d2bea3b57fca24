/* How much of the fleet an answer covers: which hosts had shipped, and their gaps. */
#pragma once

#include "base/clock.h"
#include "fleet/question.h"

#define SILENT_AFTER (10 * MINUTE)

struct turnout {
	uint64_t hosts;	   /* That meet the filters. */
	uint64_t answered; /* Of those, the ones whose logs reach into the window. */
	uint64_t silent;   /* Of those, the ones whose logs end well before it does. */
	uint64_t gaps, hosts_with_gaps;
};

/*
 * Says how many hosts answered, and which gaps touch the answer. -ERANGE if none did; -ENOMSG if
 * samples are needed and none was taking any.
 */
int question_say_turnout(struct question *question, const struct scope *scope, bool needs_samples,
			 struct turnout *ret, struct mmapd_error *err);

static inline const char *plural(uint64_t n)
{
	return n == 1 ? "" : "s";
}
