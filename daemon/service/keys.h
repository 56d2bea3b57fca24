/* The options by name: one table serves the command line and the configuration file. */
#pragma once

#include "base/error.h"
#include "util/settings.h"

/* Options on their way: what has a default that depends on the target is yet unresolved. */
struct partial_options {
	struct options options;
	bool has_frequency, has_budget;
	double budget_share;
};

enum {
	KEY_VALUE = 0,
	KEY_SWITCH = 1,	   /* The flag alone means "yes". */
	KEY_FLAG_ONLY = 2, /* It has no place in a file. */
};

struct key {
	const char *name;
	char letter; /* Or 0. */
	unsigned form;
	int (*set)(struct partial_options *draft, const char *value, struct mmapd_error *err);
};

/* Ends in an entry without a name. */
extern const struct key keys[];

#define KEYS_MAX 40

struct partial_options draft_with_defaults(void);

/* Both disregard letter case, and any '-', '_' or space. The first can return NULL. */
const struct key *key_find(const char *name);
const struct key *key_nearest(const char *name, bool in_file);

int draft_set_target(struct partial_options *draft, enum target_kind target,
		     struct mmapd_error *err);
