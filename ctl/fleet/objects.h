/* Which hosts and units run, or ran, which programs and libraries. */
#pragma once

#include "fleet/question.h"

/* The processes of one host, unit and container that had one build of one path mapped. */
struct usership {
	struct slice host, unit, container, path, build_id;
	uint64_t processes;
	uint64_t running; /* Of those, as of the host's last report. */
	uint64_t lapsed;  /* Of those, the ones whose end is in a part that was never shipped. */
	uint64_t since, until; /* @until is 0 while any is running or has lapsed. */
	uint64_t replaced_at;
	bool certain;
};

struct usership_filter {
	const char *name; /* A path or a build id, as for the local command; may be NULL. */
	bool stale;
	uint64_t limit; /* 0 for none. */
};

/* Lends rows for usership_read(), in the order of path, build id and host. */
int userships_select(struct question *question, const struct usership_filter *filter,
		     struct cursor *ret, struct mmapd_error *err);
struct usership usership_read(struct cursor *rows);
