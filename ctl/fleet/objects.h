/*
 * Which hosts and units run, or ran, which programs and libraries.
 *
 * A host ships a row while a mapping lasts, again every hour, and another for its end. A mapping
 * counts as running only while its host keeps confirming it, since the end may never be shipped.
 */
#pragma once

#include "fleet/query.h"

/* The processes of one host, unit and container that had one build of one path mapped. */
struct object_use {
	struct slice host, unit, container, namespace_name, pod, path, build_id;
	uint64_t processes;
	uint64_t running; /* Of those, as of the host's last report. */
	uint64_t lapsed;  /* Of those, the ones whose end is in a part that was never shipped. */
	uint64_t since, until; /* @until is 0 while any is running or has lapsed. */
	uint64_t replaced_at;
	bool certain;
};

struct object_use_filter {
	const char *name; /* A path or a build id, as for the local command; may be NULL. */
	bool stale;
	uint64_t limit; /* 0 for none. */
};

/* Lends rows for object_use_read(), in the order of path, build id and host. */
int object_uses_select(struct fleet_query *query, const struct object_use_filter *filter,
		       struct cursor *ret, struct mmapd_error *err);
struct object_use object_use_read(struct cursor *rows);
