/* Between the public structs and the query layer's. */
#pragma once

#include "replay/moment.h"

struct mmapd_log {
	char *dir; /* Absolute, so that the caller may change its directory. */
};

/* A query, checked. It borrows the strings. */
struct public_query {
	struct selection selection;
	struct log_time at;
	uint64_t interval;
	bool history;
};

/* @query may be NULL. */
int query_from_public(const struct mmapd_log *log, const struct mmapd_query *query,
		      struct public_query *ret, struct mmapd_error *err);

/* Likewise, and it has to name one process. */
int question_about_process(const struct mmapd_log *log, const struct mmapd_query *query,
			   struct public_query *ret, struct mmapd_error *err);

struct mmapd_time public_time(const struct log_time *time);
struct mmapd_coverage public_coverage(const struct coverage *coverage);
struct mmapd_mapping public_mapping(const struct mapping *mapping, uint64_t mapped_at);
