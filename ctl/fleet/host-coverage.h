/*
 * How much of the fleet an answer covers. A host that has shipped nothing adds no rows, and so
 * would go unnoticed. Each answer therefore says how many hosts it rests on, and which of their
 * gaps touch it.
 */
#pragma once

#include "base/clock.h"
#include "fleet/query.h"

#define SILENT_AFTER (10 * MINUTE)

struct host_coverage {
	uint64_t hosts;	   /* That meet the filters. */
	uint64_t answered; /* Of those, the ones whose logs reach into the window. */
	uint64_t silent;   /* Of those, the ones whose logs end well before it does. */
	uint64_t gaps, hosts_with_gaps;

	/* Of those that answered, the ones that were so at some time in the window. */
	uint64_t outdated; /* They ran a release that ships no endings, growth or pods. */
	uint64_t without_data;
	bool lacks_pods; /* A filter by pod has left the outdated ones out. */
};

/*
 * Says how many hosts answered, and which gaps touch the answer. -ERANGE if none did; -ENOMSG if
 * samples are needed and none was taking any.
 */
int say_host_coverage(struct fleet_query *query, const struct query_scope *scope,
		      bool needs_samples, struct host_coverage *ret, struct mmapd_error *err);

/* Takes what is lacking, the number of outdated hosts, and its plural(). */
#define OUTDATED_HOSTS_FORMAT \
	"lacks the %s of %" PRIu64 " host%s that ran an earlier release of mmapd"

/* Says so if hosts are outdated, and therefore lack @what. Returns whether there are any. */
bool say_outdated_hosts(const struct query_scope *scope, const struct host_coverage *coverage,
			const char *what);

static inline bool host_coverage_is_whole(const struct host_coverage *coverage)
{
	return !coverage->gaps && !coverage->lacks_pods;
}

static inline const char *plural(uint64_t n)
{
	return n == 1 ? "" : "s";
}
