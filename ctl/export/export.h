/* What `export` and `fleet export` share. Functions return 0, or say why and return a status. */
#pragma once

#include "cli/command.h"
#include "profile/profile.h"

enum export_format {
	EXPORT_FOLDED,
	EXPORT_PPROF,
	EXPORT_PERF, /* Made from a log, not from a profile. */
};

struct export_options {
	enum export_format format;
	const char *path; /* NULL for stdout. */
};

/* Reads the options "format" and "output". */
int export_read_options(const struct invocation *invocation, bool offers_perf,
			struct export_options *ret);

int export_profile(const struct profile *profile, const struct export_options *options);
